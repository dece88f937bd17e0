"""Operations on windows of planned work."""

from forelight.control.maintenance import Imported, Selection, cancel_window, window_named
from forelight.control.operation import ControlBase, operation
from forelight.restoration.window import Maintenance, Places, Reason, Time
from forelight.schema import Name


class WorkOperations(ControlBase):
    @operation("GET")
    def services_at(self, place: Name | None = None) -> Selection:
        """The services by priority, and how each stands to a span, link, site or risk group."""
        return self._diary().select(place)

    @operation("GET")
    def maintenances(self, with_finished: bool = False) -> list[Maintenance]:
        """The windows of planned work by their start, each with its plan and who is left."""
        works = (work for work in self.store.windows() if with_finished or not work.finished)
        return sorted(works, key=lambda work: work.window.start)

    @operation("GET")
    def maintenance(self, name: Name) -> Maintenance:
        """One window of planned work."""
        return window_named(self.store, name)

    @operation("POST")
    def plan_maintenance(
        self, places: Places, start: Time | None = None, end: Time | None = None, accept_outage: bool = False
    ) -> Maintenance:
        """Who would go where, who could not, and how early the moves would begin. It changes nothing."""
        return self._diary().draft(places=places, start=start, end=end, accept_outage=accept_outage)

    @operation("POST")
    def add_maintenance(
        self,
        places: Places,
        by: str,
        start: Time | None = None,
        end: Time | None = None,
        reason: Reason = "",
        return_home: bool = True,
        accept_outage: bool = False,
        force: bool = False,
    ) -> Maintenance:
        """Add a window, from now unless it has a start. Only `force` lets it cut a service off with another one."""
        diary, options = self._diary(), {"reason": reason, "return_home": return_home, "accept_outage": accept_outage}
        return diary.add(diary.draft(places=places, start=start, end=end, requested_by=by, **options), force)

    @operation("POST")
    def cancel_maintenance(self, name: Name, by: str, stay: bool = False) -> Maintenance:
        """Call a window off, or end it now. Unless they are to `stay`, its services then come home."""
        return cancel_window(self.store, name, by, stay)

    @operation("POST")
    def import_maintenance(self, calendar: str, by: str) -> list[Imported]:
        """Add, update or cancel windows from the text of a carrier's iCalendar notice."""
        return self._diary().take_notices(calendar, by)
