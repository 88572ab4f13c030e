"""What the page may send. A point or a rotation is a pair of numbers."""

from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from archive_restore.archive.verdict_log import Answer
from archive_restore.errors import VerdictError
from archive_restore.readers.verdict_table import FARTHEST_PX, MOST_ZOOM
from archive_restore.review.seam_scenes import Proposal, SeamKind
from archive_restore.settings import Recommender

FRAGMENT_NAME = "^f[0-9a-f]{16}$"
ASSEMBLY_NAME = "^a[0-9a-f]{16}$"
LONGEST_REVIEWER_NAME = 200

_FragmentName = Annotated[str, Field(pattern=FRAGMENT_NAME)]
_Number = Annotated[FiniteFloat, Field(ge=-FARTHEST_PX, le=FARTHEST_PX)]


class PairRequest(BaseModel):
    """The pose takes b's mask to a's: its rotation and translation, and perhaps a point of the seam on b."""

    a: _FragmentName
    b: _FragmentName
    pose: Annotated[list[tuple[_Number, _Number]], Field(min_length=2, max_length=3)] | None = None

    def proposal(self) -> Proposal | None:
        if not self.pose:
            return None
        rotation, translation, *place = (complex(x, y) for x, y in self.pose)
        if not 1 / MOST_ZOOM < abs(rotation) < MOST_ZOOM:
            raise VerdictError("that pose is no rotation")
        return Proposal((rotation, translation), place[0] if place else 0j)


class SeamRequest(PairRequest):
    kind: SeamKind


class VerdictRequest(PairRequest):
    verdict: Answer
    who: Annotated[str, Field(max_length=LONGEST_REVIEWER_NAME)] = ""


class QuestionsRequest(BaseModel):
    recommender: Recommender = "default"
    skipped: set[str] = set()
