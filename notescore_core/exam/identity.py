"""What makes two ids, two notes or two items the same."""

import hashlib
import re
from dataclasses import dataclass


def canonical_id(value: str) -> str:
    """Ids are text, except that `00016` and `16` are the same id."""
    value = value.strip()
    return (value.lstrip("0") or "0") if value.isascii() and value.isdigit() else value


def _digest(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=10).hexdigest()


def note_key(pn_num: str, case_num: str, text: str) -> str:
    """Changes with the text, so a corrected note, or next term's note under the same id, inherits nothing."""
    return _digest(canonical_id(pn_num), canonical_id(case_num), text)


def feature_key(case_num: str, feature_text: str) -> str:
    """An item is its case and wording: renumbering keeps the key, rewording changes it."""
    return _digest(canonical_id(case_num), " ".join(feature_text.split()))


@dataclass(frozen=True)
class Feature:
    """A rubric item as a model knows it. `case` is a canonical id."""

    case: str
    text: str

    @property
    def key(self) -> str:
        return feature_key(self.case, self.text)

    @property
    def wording(self) -> str:
        """The text as prose: the competition's rubric has hyphens for spaces and `-OR-` between alternatives."""
        return re.sub(r"[-\s]+", " ", self.text.replace("-OR-", "; ")).strip()

    @property
    def alternatives(self) -> list[str]:
        """The wordings of which any one earns the item."""
        return [part.strip() for part in re.split(r";| OR ", self.wording) if part.strip()]
