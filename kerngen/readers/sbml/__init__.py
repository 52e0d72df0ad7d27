"""Reads SBML Levels 2 and 3: text, then a `Network` of plain records, then a Model."""

from pathlib import Path

from kerngen.errors import ModelError
from kerngen.model.model import Model
from kerngen.readers.imports import Imports
from kerngen.readers.sbml.build import build_model
from kerngen.readers.sbml.comp import flattened
from kerngen.readers.sbml.document import read_network
from kerngen.readers.sbml.network import Network
from kerngen.readers.sbml.parsing import parse
from kerngen.readers.xml_text import XmlText


def read_sbml(xml: XmlText, file: Path) -> Model:
    """The model in `xml`, which was read from `file`."""
    network = network_in(xml, file)
    return build_model(network, network.id or file.stem)


def network_in(xml: XmlText, file: Path) -> Network:
    imports = Imports(file, xml, parse)
    document, uses_comp = imports.files[imports.top]
    if document.getModel() is None:
        raise ModelError("The file has no <model>.")
    if uses_comp and document.getPlugin("comp") is None:
        raise ModelError("It uses the package 'comp', which needs Level 3 and a declaration in <sbml>.")
    return read_network((flattened(imports) if uses_comp else document).getModel())
