"""A head owns what is learned about y: its encoding, its loss and its decoding."""

from pyrnn.heads.base import SKIP, Head, Loss, Targets
from pyrnn.heads.classes import Classes
from pyrnn.heads.custom import custom_loss
from pyrnn.heads.flags import Flags
from pyrnn.heads.numbers import Numbers
from pyrnn.heads.tags import CrfTags, Tags
from pyrnn.heads.words import Words

__all__ = ["SKIP", "Classes", "CrfTags", "Flags", "Head", "Loss", "Numbers", "Tags", "Targets", "Words", "custom_loss"]
