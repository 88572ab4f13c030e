import numpy as np
import pytest

from archive_restore.matching.constraints import CONSTRAINT, same_poses


@pytest.mark.parametrize("zoom", [1, 0.25])
def test_poses_are_compared_at_the_piece_whatever_the_size_of_its_pixels(zoom):
    centre = (500 + 500j) / zoom
    turn = np.exp(0.1j)
    poses = [(1, 10), (turn, (1 - turn) * zoom * centre), (1, 20), (turn, 0), (-1, 2 * zoom * centre), (np.nan, np.nan)]
    others = np.array([(0, 1, True, zoom * rotation, translation) for rotation, translation in poses], CONSTRAINT)
    given = np.array([(0, 1, True, zoom, 0)], CONSTRAINT)
    assert same_poses(given, others, centre, (100 / zoom) ** 2).tolist() == [True, True, False, False, False, False]
