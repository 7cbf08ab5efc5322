#!/usr/bin/env python3
"""Fills in the second column of each .tsv file here with what go-jsonnet gives for the first.

Needs `pip install gojsonnet==0.22.0`. To add a case, add a line that holds only its expression and run this.
"""
import json
from pathlib import Path

import _gojsonnet


def result(expression: str) -> str:
    try:
        return json.dumps(json.loads(_gojsonnet.evaluate_snippet("case", expression)))
    except RuntimeError:
        return "error"


def record(table: Path) -> None:
    expressions = [line.split("\t")[0] for line in table.read_text("utf-8").split("\n") if line]
    table.write_text("".join(f"{expression}\t{result(expression)}\n" for expression in expressions), "utf-8")


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.tsv"):
        record(path)
