"""What the stub libraries' `create` functions return."""

from .abi import OBJECTS
from .builder import Builder
from .callbacks import Logger
from .engine import Runtime
from .host import Refused
from .network import Parser
from .refitter import ParserRefitter, Refitter
from .registry import Registry

WITH_A_SUBJECT = {"parser": Parser, "refitter": Refitter, "parser refitter": ParserRefitter}


def create(kind, logger_address, subject_address):
    logger = Logger(logger_address)
    if kind in WITH_A_SUBJECT:
        return WITH_A_SUBJECT[kind](logger, OBJECTS[subject_address]).address
    try:
        return {"builder": Builder, "runtime": Runtime, "registry": Registry}[kind](logger).address
    except Refused as refusal:
        logger.error(str(refusal))
        return None
