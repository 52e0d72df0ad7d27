"""Reads SBML Levels 2 and 3: bytes, then a `Network` of plain records, then a Model."""

from pathlib import Path
from typing import BinaryIO

from kerngen.errors import ModelError
from kerngen.model.model import Model
from kerngen.readers.sbml.build import build_model
from kerngen.readers.sbml.document import read_network
from kerngen.readers.sbml.screening import screened_text


def read_sbml(stream: BinaryIO, file: Path) -> Model:
    """The model in `stream`, which was opened from `file`."""
    try:
        network = read_network(screened_text(stream))
        return build_model(network, network.id or file.stem)
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from None
    except RecursionError:
        raise ModelError(f"{file}: Its formulas, rules and functions are nested too deeply.") from None
