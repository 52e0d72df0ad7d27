/*
 * The calls that zig.exe makes for its files, and that Wine 8 lacks or gets wrong.
 * windows.sh has zig.exe import this in place of ntdll.dll, to which every other call is forwarded.
 */
#include <windows.h>

#define STATUS_INVALID_INFO_CLASS ((LONG)0xC0000003)
#define NTDLL(name) ((LONG(*)())GetProcAddress(GetModuleHandleA("ntdll"), name))
enum { BASIC = 4, BASIC_BYTES = 40, DISPOSITION_EX = 64, RENAME_EX = 65 };

/* One Zig runs at a time, and needs no locks. */
LONG NtLockFile(void) { return 0; }
LONG NtUnlockFile(void) { return 0; }

/* The answer of an older Windows, on which Zig takes the older calls. */
LONG NtSetInformationFile(HANDLE file, void *status, void *information, ULONG length, int kind) {
    if (kind == DISPOSITION_EX || kind == RENAME_EX) return STATUS_INVALID_INFO_CLASS;
    return NTDLL("NtSetInformationFile")(file, status, information, length, kind);
}

/* Wine's own ignores the folder that a name is relative to. */
LONG NtQueryAttributesFile(void *name, void *information) {
    HANDLE file;
    ULONG_PTR status[2];
    const ULONG shared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    LONG result = NTDLL("NtOpenFile")(&file, FILE_READ_ATTRIBUTES, name, status, shared, 0);
    if (result) return result;
    result = NTDLL("NtQueryInformationFile")(file, status, information, BASIC_BYTES, BASIC);
    CloseHandle(file);
    return result;
}
