"""Our subclass of a ccxt.pro exchange. Nothing else overrides a method of ccxt."""

import base64
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import ccxt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from tapewise.venue.errors import InputError

if TYPE_CHECKING:
    from ccxt import Exchange as _Exchange
else:  # its real base is whichever exchange's class comes after it
    _Exchange = object


class Governor(Protocol):
    """Has a say in each REST call, ours or not."""

    async def send(self, request: Callable[[], Awaitable[Any]]) -> Any: ...

    def see_reply(
        self, request: str, status: int, headers: Mapping[str, str], text: str, body: Any
    ) -> None: ...

    def nonce_ms(self) -> int | None:
        """None leaves the nonce to ccxt."""


class Client(_Exchange):  # type: ignore[misc]
    """It goes before the exchange's own class. With its attributes unset, it acts as that class does."""

    origins: tuple[str, ...] = ()  # if there are any, it dials no other address
    is_spot = False  # a name such as BTCUSDT means the spot market, and not the perpetual
    governor: Governor | None = None
    tap: Callable[[Any, Any], None] | None = None  # gets each socket and message, in place of `parse`
    on_dialled: Callable[[str], None] | None = None

    @property
    def needs_password(self) -> bool:
        return bool(self.requiredCredentials.get("password"))

    def load_key(self) -> None:
        """Before the first signed request."""

    def use_demo(self) -> None:
        if not self.urls.keys() & {"demo", "demotrading"}:
            raise InputError(f"ccxt knows no demo-trading host of {self.id}")
        self.enable_demo_trading(True)

    def choose_spot(self) -> None:
        self.is_spot = True

    async def hang_up(self) -> None:
        try:
            await self.close_ws_clients()
        finally:  # ccxt would use a socket again that it failed to close
            self.clients: dict[str, Any] = {}

    def fetch2(self, *args: Any, **named: Any) -> Any:
        """Like `fetch`, it is no coroutine itself, since `point_at` also takes ccxt's blocking clients."""
        send = partial(super().fetch2, *args, **named)
        return self.governor.send(send) if self.governor else send()

    def fetch(self, url: str, *args: Any, **named: Any) -> Any:
        self._check_address(url)
        return super().fetch(url, *args, **named)

    def client(self, url: str) -> Any:
        self._check_address(url)
        return super().client(url)

    def handle_errors(self, status: int, why: str, url: str, method: str, headers: Any, *rest: Any) -> Any:
        if self.governor:
            self.governor.see_reply(f"{method} {url}", status, headers, rest[0], rest[1])
        return super().handle_errors(status, why, url, method, headers, *rest)

    def nonce(self) -> Any:
        return (self.governor and self.governor.nonce_ms()) or super().nonce()

    def handle_message(self, socket: Any, message: Any) -> Any:
        return (self.tap or self.parse)(socket, message)

    def parse(self, socket: Any, message: Any) -> Any:
        return super().handle_message(socket, message)

    def on_connected(self, socket: Any, message: Any = None) -> None:
        super().on_connected(socket, message)
        if self.on_dialled:
            self.on_dialled(socket.url)

    def _check_address(self, url: str) -> None:
        # ccxt also keeps locks under names that are no address.
        if self.origins and "://" in url and not url.startswith(tuple(f"{each}/" for each in self.origins)):
            raise ccxt.NotSupported(
                f"{self.id} is pointed at {self.origins[0]}, so it does not dial elsewhere"
            )


class RsaClient(Client):
    """For a venue that takes RSA signatures with SHA-256.

    ccxt loads and checks the key for each signature, which blocks the event loop for 60 to 400 ms.
    """

    _rsa_key: RSAPrivateKey | None = None

    def load_key(self) -> None:
        if "PRIVATE KEY" not in (self.secret or ""):
            return
        try:
            key = serialization.load_pem_private_key(self.secret.encode(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise InputError(
                "the API secret is a private key that cannot be read: give it in PEM form, with its line "
                "breaks and no passphrase"
            ) from None
        self._rsa_key = key if isinstance(key, RSAPrivateKey) else None

    def rsa(self, text: str, *args: Any, **named: Any) -> Any:
        if self._rsa_key is None:
            return super().rsa(text, *args, **named)
        return base64.b64encode(
            self._rsa_key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256())
        ).decode()
