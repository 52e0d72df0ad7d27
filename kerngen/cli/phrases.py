"""The library's phrases that speak of Python, and what the commands say instead.

A phrase is some of kerngen's own words, enough that no list of names or formula can spell them. Its holes are
those of `wording.py`. Of several replacements, the first is used whose flags the command has.
`tests/cli/test_wording.py` reads every message in the package, and names those that need a phrase here.
"""

PHRASES: dict[str, str | tuple[str, ...]] = {
    # Forms that fit any option.
    "{option}='{value}'": "{option} {value}",
    "{option} names {name}": "{option} names {name}",
    "{option} must be": "{option} must be",
    "{option} has a value too": "{option} has a value too",
    "{option} is for adaptive steps, and dt": "{option} is for adaptive steps, and --dt",
    "{option} is for models: an elementwise function takes only dtype": (
        "{option} is for models: an elementwise function takes only --dtype"
    ),
    "pass {option}={stop}": "pass {option}",
    "pass {option}{stop}": "pass {option}",
    "pass another {option}": "pass another {option}",
    "choose another {option}": "choose another {option}",
    "a smaller {option}": "a smaller {option}",
    "pass fewer {option}": "pass fewer {option}",
    "use fewer {option}": "use fewer {option}",
    "ask for fewer {option}": "ask for fewer {option}",
    "leave out {option}{stop}": "leave out {option}",
    "leave {option} out": "leave {option} out",
    "it in {option}{stop}": "it in {option}",
    "that name in {option}": "that name in {option}",
    "a parameter in {option}": "a parameter in {option}",
    "use {method}{stop}": "use --method {method}",
    "use float64": "use --dtype float64",
    # Inputs.
    "pass {option}={{{name}: ...}}": "pass {option} {assignment}",
    "unless params= gives": "unless --param gives",
    "initial has both": "--initial has both",
    "takes an array: write [{value}]": "takes a list: write {value}, with the comma",
    ", or an array of them": "",
    "; in Python, pass a frame from pandas.read_csv(decimal=..., thousands=...)": "",
    "samples counts noise paths": "--samples counts noise paths",
    "seed chooses the noise": "--seed chooses the noise",
    "sensitivities cannot be combined": "--sensitivities cannot be combined",
    "does not keep sensitivities. Leave it out, and average sol.grad": (
        "does not keep --sensitivities. Leave it out, and average the derivatives"
    ),
    "use kg.generate or `kerngen build`": "use `kerngen build`",
    # The formulas of --summary.
    "Declare it in params": "Declare it in the model",
    "For data, use kg.Table": "For data, add a table to the model",
    "Work it out with .doit()": "Write out its result",
    ", or use Model.from_equations for derivatives of states": "",
    "add a state or use kg.summary.integral": "add a state or use --summary 'NAME=integral(FORMULA)'",
    "as kg.Event(at=..., set=...)": "as an event of the model",
    # Losses.
    "data gives": "--data gives",
    "time in saveat. Write NaN": "time in --saveat. Write nan",
    # Reactions.
    ", or use model.langevin()": "",
    "gillespie, or model.langevin()": "--method gillespie",
    "pass max_dt or rtol": "pass --max-dt or --rtol",
    "With tau_leap, rtol is": "With tau_leap, --rtol is",
    "Use a kg.Table of the time": "Use a table of the time",
    # Steady states.
    "need more than max_steps": "need more than --max-steps",
    "among the accumulators, and forcing needs a period": "among the --accumulators, and forcing needs --period",
    "dt needs a period": "--dt needs --period",
    "{option} needs a period": "{option} needs --period",
    "accumulators names": "--accumulators names",
    "with period=": "with --period",
    "Leave out period=": "Leave out --period",
    "period= as a formula": "--period as a formula",
    # Steps and times.
    "rtol={value} is below": "--rtol {value} is below",
    "atol of {name}": "--atol of {name}",
    "dt={value} fixes the steps": "--dt {value} fixes the steps",
    "contradicts max_dt=": "contradicts --max-dt ",
    "dt={value} would take": "--dt {value} would take",
    "t_span is too short": "--t-span is too short",
    "saveat needs at least": "--saveat needs at least",
    "saveat has more than": "--saveat has more than",
    "saveat has the time": "--saveat has the time",
    # Memory and stores.
    "Save fewer, or use summaries": ("Save fewer, or use --summary", "Save fewer"),
    "with save, saveat or summaries": ("with --save, --saveat or --summary", "with --save or --saveat"),
    "with save, saveat, summaries or reduce": "with --save, --saveat, --summary or --reduce",
    "the trajectories with out{stop}": "the trajectories with -o out.zarr",
    "sol.member and xarray.open_zarr read a part": "Save less, or read a part with xarray",
    "A run with out= resumes": "A run with -o out.zarr resumes",
    "The executor could not": "The cluster could not",
    "differs in {option}{stop}": "differs in {option}",
    "; {option}{stop}": "; {option}",
    "kg.open reads it once that release has finished it": "That release can finish it",
    "kg.open reads it{stop}": "It is complete, and can still be read",
    # Failures and doubts.
    "used up max_steps": "used up --max-steps",
    "the tolerances or max_dt": "the tolerances or --max-dt",
    "takes no dt. Pass max_dt": "takes no --dt. Pass --max-dt",
    "dt may be too long": "--dt may be too long",
    "tighten rtol and atol": "tighten --rtol and --atol",
    "too far below atol": "too far below --atol",
    "at t_end": "at the time of failure",
    "stats['doubtful'] says which": "a .npz, .nc or .zarr file from -o marks them as doubtful",
    # Devices.
    "Restart Python": "Run the command again",
    "until Python restarts": "for the rest of this run",
}
