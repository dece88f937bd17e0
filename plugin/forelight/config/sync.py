"""How the network is compared with the config."""

from fnmatch import fnmatchcase

from pydantic import Field

from forelight.schema import Name, Strict, canonical


class SyncSettings(Strict):
    period_s: float = Field(300, ge=10, description="the pause between comparisons")
    ignore: tuple[Name, ...] = Field((), description="services, links or devices to skip; * matches anything")

    def ignores(self, subject: str) -> bool:
        return any(fnmatchcase(canonical(subject), canonical(one).replace("[", "[[]")) for one in self.ignore)
