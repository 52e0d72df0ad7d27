/*
 * Three calls that zig.exe makes for its cache, and that Wine 8 answers with "not implemented".
 * windows.sh has zig.exe import this in place of ntdll.dll, to which every other call is forwarded.
 */
#include <windows.h>

#define STATUS_INVALID_INFO_CLASS ((LONG)0xC0000003)
enum { DISPOSITION_EX = 64, RENAME_EX = 65 };

static FARPROC original(const char *name) { return GetProcAddress(GetModuleHandleA("ntdll"), name); }

/* Wine locks and unlocks only if it is given no status block. */
LONG NtLockFile(HANDLE file, HANDLE event, void *apc, void *context, void *status, void *offset, void *length,
                void *key, BOOLEAN at_once, BOOLEAN exclusive) {
    return ((typeof(&NtLockFile))original("NtLockFile"))(file, event, apc, context, NULL, offset, length, key, at_once, exclusive);
}

LONG NtUnlockFile(HANDLE file, void *status, void *offset, void *length, ULONG key) {
    return ((typeof(&NtUnlockFile))original("NtUnlockFile"))(file, NULL, offset, length, key);
}

/* The answer of an older Windows, on which Zig takes the older calls. */
LONG NtSetInformationFile(HANDLE file, void *status, void *information, ULONG length, int kind) {
    if (kind == DISPOSITION_EX || kind == RENAME_EX) return STATUS_INVALID_INFO_CLASS;
    return ((typeof(&NtSetInformationFile))original("NtSetInformationFile"))(file, status, information, length, kind);
}
