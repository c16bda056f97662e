#: The offsets in the records and in the pieces, and how many records and tensors came before.
_Place = tuple[int, int, int, int]
_Columns = tuple[int, str, bytes, bytes, bytes, bytes, list[tuple[bytes, int]]]

def find(
    records: bytes, pieces: bytes, has_pieces: bool, /
) -> tuple[list[tuple[_Place, _Place, _Columns]], _Place] | None:
    """Each passage's start, end and the fields of a `Passage` after `packed`; and the end of all.

    It takes the items of the lists, without their heads. None if any is not plain, or the pieces are not those of the
    tensors.
    """
