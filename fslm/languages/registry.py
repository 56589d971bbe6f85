"""The families that generate their languages. Those that read a file are in study/sources.py."""

from fslm.languages.base import Family
from fslm.languages.families import random_dpfsa, random_pfsa

GENERATED: dict[str, type[Family]] = {
    "random_dpfsa": random_dpfsa.RandomDPFSA,
    "random_pfsa": random_pfsa.RandomPFSA,
}
