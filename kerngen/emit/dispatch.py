"""Makes C for a CPU fast where it is compiled for any x86 processor, and so without FMA.

Each fma would be a call of the math library: right, and five times slower. So each function that is not inlined is
compiled twice, and asks the processor which to run. Both give the same bits. This is a pass over finished text.
"""

import re

from kerngen.emit.templates import environment

_FUNCTION = re.compile(
    r"^(?P<qualifiers>static (?:inline )?(?:__attribute__\(\([\w, ]+\)\) )?|)(?P<returns>\w[\w ]*? )(?P<name>\w+)"
    r"\((?P<parameters>[^()]*)\) \{(?P<body>[^\n]*\}$|\n.*?^\}$)",
    re.MULTILINE | re.DOTALL,
)
_FIRST_SECTION = re.compile(r"^(?:namespace |/\* ---- )", re.MULTILINE)
_MACROS = ("INLINED", "WITH_FMA", "WITHOUT_FMA", "HAS_FMA")


def dispatched(text: str) -> str:
    # Under any prefix, and with the inline functions that lead to one.
    fusing = {"fma", "real_fma", *re.findall(r"#define (\w+_fma_)\b", text)}
    twins = []

    def rewrite(found: re.Match[str]) -> str:
        qualifiers, returns, name, parameters, body = found.groups()
        fuses = not fusing.isdisjoint(re.findall(r"\w+", body))
        if " inline " in qualifiers:
            fusing.update([name] * fuses)
            return (
                found[0].replace("static inline", "INLINED", 1)
                if fuses and "always" not in qualifiers
                else found[0]
            )
        if not fuses:
            return found[0]
        twins.append(name)
        arguments = ", ".join(re.findall(r"(\w+)\s*(?:,|$)", parameters))
        leave = "return " * (returns != "void ")
        call = f"({parameters}) {{\n    {leave}{name}_body({arguments});\n}}\n\n"
        # Neither form is inlined where it is chosen, or the stack would hold the frames of both.
        return (
            f"INLINED {returns}{name}_body({parameters}) {{{body}\n\n"
            f"WITH_FMA {returns}{name}_fused{call}"
            f"WITHOUT_FMA {returns}{name}_unfused{call}"
            f"{qualifiers}{returns}{name}({parameters}) {{\n"
            f"    if (HAS_FMA) {leave}{name}_fused({arguments});\n    else {leave}{name}_unfused({arguments});\n}}"
        )

    rewritten, first = _FUNCTION.sub(rewrite, text), _FIRST_SECTION.search(text)
    if not (twins and first):
        return text
    macros = environment().get_template("targets/cpu/dispatch.j2").render()
    undefined = "".join(f"#undef {name}\n" for name in _MACROS)
    return f"{rewritten[: first.start()]}{macros}\n{rewritten[first.start() :]}{undefined}"
