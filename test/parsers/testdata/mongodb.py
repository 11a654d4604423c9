"""Prints what PyMongo reads from the mongodb:// URI on standard input. It connects to nothing."""

import json
import sys

from pymongo.uri_parser import parse_uri

uri = parse_uri(sys.stdin.read())
options = {key.lower(): value for key, value in uri["options"].items()}
json.dump(
    {
        "Password": uri["password"],
        "Database": uri["database"],
        "AppName": options.get("appname"),
        "Compressors": options.get("compressors"),
        "Tags": options.get("readpreferencetags"),
        "Properties": options.get("authmechanismproperties"),
    },
    sys.stdout,
)
