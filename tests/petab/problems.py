"""Small problems, written to a folder. Tables are given with | between their cells."""

import libsbml
import yaml

import kerngen.petab


def sbml(species, parameters, reactions=(), initial=None, rules=None, rates=None, events=(), size=1):
    """Species are concentrations in the compartment "cell". A reaction is (reactant, product, rate law)."""
    document = libsbml.SBMLDocument(3, 2)
    model = document.createModel("small")

    def made(element, **attributes):
        for name, value in attributes.items():
            getattr(element, f"set{name}")(libsbml.parseL3Formula(value) if name == "Math" else value)
        return element

    made(model.createCompartment(), Id="cell", Size=size, Constant=False)
    for name, value in species.items():
        flags = {"HasOnlySubstanceUnits": False, "BoundaryCondition": False, "Constant": False}
        made(model.createSpecies(), Id=name, Compartment="cell", InitialConcentration=value, **flags)
    for name, value in parameters.items():
        made(model.createParameter(), Id=name, Value=value, Constant=False)
    for position, (reactant, product, law) in enumerate(reactions):
        reaction = made(model.createReaction(), Id=f"r{position}", Reversible=False)
        for name, create in ((reactant, reaction.createReactant), (product, reaction.createProduct)):
            if name:
                made(create(), Species=name, Stoichiometry=1, Constant=True)
        kinetics = made(reaction.createKineticLaw(), Math=law)
        if "own" in law:
            made(kinetics.createLocalParameter(), Id="own", Value=1)
    for name, formula in (initial or {}).items():
        made(model.createInitialAssignment(), Symbol=name, Math=formula)
    for formulas, create in ((rules, model.createAssignmentRule), (rates, model.createRateRule)):
        for name, formula in (formulas or {}).items():
            made(create(), Variable=name, Math=formula)
    for trigger, name, formula in events:
        event = made(model.createEvent(), UseValuesFromTriggerTime=True)
        made(event.createTrigger(), Math=trigger, InitialValue=False, Persistent=True)
        made(event.createEventAssignment(), Variable=name, Math=formula)
    return libsbml.writeSBMLToString(document)


# A = a0 exp(-k t)
DECAY = sbml(
    {"A": 1}, {"k": 1, "a0": 1, "twice": 2}, [("A", "", "cell * k * A")], {"A": "a0"}, {"twice": "2 * k"}
)
TABLES = {
    1: {
        "parameter": """parameterId|parameterScale|lowerBound|upperBound|nominalValue|estimate
            k|log10|0.01|10|0.5|1
            a0|lin|0|10|2|1""",
        "condition": "conditionId\nplain",
        "observable": "observableId|observableFormula|noiseFormula\nseen|A|0.5",
        "measurement": "observableId|simulationConditionId|time|measurement\nseen|plain|0|2.1\nseen|plain|2|0.7",
    },
    2: {
        "parameter": "parameterId|lowerBound|upperBound|nominalValue|estimate\nk|0.01|10|0.5|true\na0|0|10|2|true",
        "observable": "observableId|observableFormula|noiseFormula\nseen|A|0.5",
        "measurement": "observableId|experimentId|time|measurement\nseen||0|2.1\nseen||2|0.7",
    },
}


def write(folder, version=2, model=DECAY, **tables):
    """The path of the YAML file. `model` may be a dict of several."""
    models, files = model if isinstance(model, dict) else {"model": model}, {}
    for name, text in models.items():
        (folder / f"{name}.xml").write_text(text)
    for kind, text in (TABLES[version] | tables).items():
        lines = [line.strip().replace("|", "\t").replace(" OR ", "||") for line in text.strip().split("\n")]
        (folder / f"{kind}.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        files[f"{kind}_files"] = [f"{kind}.tsv"]
    if version == 1:
        config = {
            "parameter_file": files.pop("parameter_files")[0],
            "problems": [files | {"sbml_files": ["model.xml"]}],
        }
    else:
        config = files | {
            "model_files": {name: {"language": "sbml", "location": f"{name}.xml"} for name in models}
        }
    (folder / "problem.yaml").write_text(
        yaml.safe_dump({"format_version": [1, "2.0.0"][version - 1]} | config)
    )
    return folder / "problem.yaml"


def load(folder, version=2, model=DECAY, **tables):
    return kerngen.petab.load(write(folder, version, model, **tables))
