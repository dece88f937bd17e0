"""NETCONF through ncclient as it comes."""

import re

from ncclient import manager
from ncclient.operations import RaiseMode
from ncclient.xml_ import to_ele

_MESSAGE_ID = re.compile(rb'message-id="[^"]*"')


class StockWire:
    def __init__(self, device, login):
        self._manager = manager.connect(
            host=device.host,
            port=device.port,
            username=login.user,
            password=login.password(),
            hostkey_verify=False,
            allow_agent=False,
            look_for_keys=False,
        )
        self._manager.raise_mode = RaiseMode.NONE
        self.capabilities = tuple(self._manager.server_capabilities)

    def exchange(self, request, timeout_s):
        reply = self._manager.dispatch(to_ele(request.decode())[0])
        # ncclient numbers its requests itself.
        return _MESSAGE_ID.sub(_MESSAGE_ID.search(request)[0], reply.xml.encode(), 1)

    def close(self):
        self._manager.close_session()
