"""The encoders that an archive has tuned on its own joins. Each is stored with the result that it gave.

A material's entry has the encoder's file and the ids of the fragments that it learnt from; or no segment, if no tuning
has helped. Its metadata are the provenance: the `base` that was tuned, and every one of its `attempts`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.models.weights import ENCODER, Weights

TUNINGS = "tuning"
TRIALS = f"{TUNINGS}/trial"  # encoders that a run under way has yet to adopt or drop


def tuning_key(material: str) -> str:
    return f"{TUNINGS}/{material}"


def base_name(weights: Weights, zoom: float) -> str:
    """A tuning holds only for the encoder that it began from, at the scale at which it learnt."""
    return digest(weights.digest(ENCODER), zoom)


def write_tuned(store: Segments, encoder: bytes, fragment_ids: np.ndarray) -> Segment:
    return store.write({"encoder": np.frombuffer(encoder, np.uint8), "fragments": fragment_ids})


def learnt_from(store: Segments, tuning: Entry | None) -> np.ndarray:
    """The ids of fragments."""
    return store.read([tuning.segment], "fragments")[0] if tuning and tuning.segment else np.empty(0, np.uint64)


def with_tuned_encoder(store: Segments, weights: Weights, tuning: Entry | None) -> Weights:
    if not tuning or not tuning.segment:
        return weights
    (encoder,) = store.read([tuning.segment], "encoder")
    return replace(weights, files=weights.files | {ENCODER: encoder.tobytes()})


def tunings_that_saw(archive: Archive, fragment_ids: np.ndarray) -> list[str]:
    """The keys of those that learnt from any of these fragments."""
    tunings = archive.under(TUNINGS).items()
    return [key for key, entry in tunings if np.isin(learnt_from(archive.segments, entry), fragment_ids).any()]


def joins_tuned_on(archive: Archive) -> dict[str, int]:
    """For each material whose encoder has been tuned, the joins that it last learnt from."""
    counts = {}
    for key, entry in archive.under(TUNINGS).items():
        for attempt in entry.metadata.get("attempts", ()):
            if attempt["adopted"]:
                counts[key.removeprefix(f"{TUNINGS}/")] = attempt["joins"]
    return counts
