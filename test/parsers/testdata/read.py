"""read.py READER FILE... prints what a reader finds in each file, as a line of JSON."""
import configparser
import json
import sys
import tomllib
import warnings
from xml.etree import ElementTree

import dotenv
import yaml


def describe(value):
    if value is None:
        return {"kind": "null"}
    if isinstance(value, bool):
        return {"kind": "bool", "text": str(value).lower()}
    if isinstance(value, list):
        return {"kind": "list", "kids": [describe(item) for item in value]}
    if isinstance(value, dict):
        return {"kind": "map", "kids": [member(key, item) for key, item in value.items()]}
    return {"kind": type(value).__name__, "text": str(value)}


def member(key, value):
    if not isinstance(key, str):
        raise TypeError(f"the key {key!r} is not a string")
    return {"key": key, **describe(value)}


def read_exec(file):
    names = {}
    exec(compile(file.read(), file.name, "exec"), names)
    del names["__builtins__"]
    return names


def read_configparser(file):
    parser = configparser.ConfigParser()
    parser.read(file.name, encoding="utf-8")
    return {name: dict(section) for name, section in parser.items() if name != "DEFAULT" or len(section)}


READERS = {
    "exec": read_exec,
    "configparser": read_configparser,
    "dotenv": lambda file: dotenv.dotenv_values(file.name),
    "json": json.load,
    "tomllib": tomllib.load,
    "xml": lambda file: {child.tag: child.get("v", child.text) for child in ElementTree.parse(file).getroot()},
    "yaml": yaml.safe_load,
}

for path in sys.argv[2:]:
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("error")
            found = describe(READERS[sys.argv[1]](file))
    except Exception as error:
        found = {"kind": "error", "text": repr(error)}
    print(json.dumps(found))
