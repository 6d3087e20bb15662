"""The registry in ZooKeeper. Watches only mark what is stale; one thread reads it again."""

import contextlib
import logging
import queue
import threading
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import Message
from kazoo import exceptions, security
from kazoo.client import KazooClient
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.protocol.states import KazooState
from kazoo.retry import KazooRetry

from mixwell_cluster.registry import Deposed, Registry
from mixwell_cluster.registry.view import JOBS, LEADER, MATRICES, MEMBERS, View, encode, path_to
from mixwell_core.errors import Error, InvalidInput, Unauthenticated, Unavailable
from mixwell_proto.channels import Access
from mixwell_proto.v1.models_pb2 import Member

SESSION_SECONDS = 6.0
_CALL_SECONDS = 2.0
_ROOT = "/mixwell"  # its data is the cluster's id, and its version is the term
_EVERYTHING = ""
# They change with every job, and only the leader, who writes them, needs them current. Others call `refresh`.
_UNWATCHED = f"{JOBS}/", f"{MATRICES}/"
log = logging.getLogger(__name__)


def _result(call: Any) -> Any:
    return call.get(timeout=_CALL_SECONDS)


def _result_or_none(call: Any) -> Any:
    with contextlib.suppress(exceptions.NoNodeError):
        return _result(call)


def _tls_options(tls: Access | None) -> dict[str, Any]:
    if tls is None:
        return {}
    files = {"ca": tls.tls_ca, "certfile": tls.tls_certificate, "keyfile": tls.tls_key}
    return {"use_ssl": True, "check_hostname": True} | {
        key: path and str(path) for key, path in files.items()
    }


class ZooKeeperRegistry(Registry):
    def __init__(
        self, hosts: str, *, auth: str | None = None, tls: Access | None = None, wait_seconds: float = 60
    ) -> None:
        """`hosts` may end in a /path, under which this cluster lives. `auth` is user:password."""
        super().__init__()
        self._hosts = hosts
        self._reading = threading.RLock()  # reads take turns, so that an older one cannot overwrite a newer
        self._members: dict[str, bytes] = {}
        self._term: int | None = None
        self._stale: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        user, _, password = (auth or "").partition(":")
        try:
            self._client = KazooClient(
                hosts,
                timeout=SESSION_SECONDS,
                connection_retry=KazooRetry(max_tries=-1, max_delay=1),
                auth_data=[("digest", auth)] if auth else None,
                default_acl=[security.make_digest_acl(user, password, all=True)] if auth else None,
                **_tls_options(tls),
            )
        except ValueError as error:
            raise InvalidInput(f"{hosts!r} is not a list of ZooKeeper hosts: {error}") from None
        self._client.add_listener(self._on_state)
        try:
            self._connect(wait_seconds)
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._follow, name="registry", daemon=True).start()

    def _connect(self, wait_seconds: float) -> None:
        self._client.start_async().wait(wait_seconds)
        with self._reachable():
            chroot, self._client.chroot = self._client.chroot, ""
            with contextlib.suppress(exceptions.NodeExistsError):
                _result(self._client.create_async(chroot + _ROOT, uuid.uuid4().hex.encode(), makepath=True))
            self._client.chroot = chroot
            self.cluster_id = _result(self._client.get_async(_ROOT))[0].decode()
            self._read([_EVERYTHING])

    def refresh(self, *paths: str) -> View:
        with contextlib.suppress(Unavailable), self._reachable():
            _result(self._client.sync_async(_ROOT))
            self._read(paths)
        return self.view

    def announce(self, member: Member) -> None:
        path = path_to(MEMBERS, member.id)
        with self._reading:
            self._members[path] = encode(member)
        self._stale.put(path)  # the follower tries until it succeeds
        with contextlib.suppress(Unavailable), self._reachable():
            self._hold_members()
            self._read([path])

    def withdraw(self, member: Member) -> None:
        path = path_to(MEMBERS, member.id)
        with self._reading, contextlib.suppress(Unavailable):
            self._members.pop(path, None)
            leading = self.view.leader is not None and self.view.leader.id == member.id
            self._term = None if leading else self._term
            with self._reachable():
                for own in (path, LEADER) if leading else (path,):
                    if self._owns(_result(self._client.exists_async(f"{_ROOT}/{own}"))):
                        _result(self._client.delete_async(f"{_ROOT}/{own}"))
                self._read([path, LEADER])

    def campaign(self, member: Member) -> int | None:
        with self._reachable():
            with contextlib.suppress(exceptions.NodeExistsError):
                _result(
                    self._client.create_async(
                        f"{_ROOT}/{LEADER}", encode(member), ephemeral=True, makepath=True
                    )
                )
            root = _result(self._client.exists_async(_ROOT))
            held = _result_or_none(self._client.get_async(f"{_ROOT}/{LEADER}"))
            if held is None or held[0] != encode(member) or not self._owns(held[1]):
                return None
            # Should the session have changed since, the version keeps this from unseating its successor.
            term = _result(self._client.set_async(_ROOT, self.cluster_id.encode(), root.version)).version
            self._read([_EVERYTHING])
            self._term = term
            return term

    def leads(self, term: int) -> bool:
        return term == self._term and self._client.connected and LEADER in self.view.nodes

    def put(self, path: str, record: Message, term: int | None = None) -> None:
        self._write(path, encode(record), term)

    def delete(self, path: str, term: int | None = None) -> None:
        self._write(path, None, term)

    def close(self) -> None:
        self._stale.put(None)
        self._client.stop()
        self._client.close()

    def _write(self, path: str, data: bytes | None, term: int | None) -> None:
        node = f"{_ROOT}/{path}"
        with self._reachable():
            try:  # the view is nearly always right, which saves asking
                self._commit(node, data, term, exists=data is None or path in self.view.nodes)
            except (exceptions.NoNodeError, exceptions.NodeExistsError):
                exists = _result(self._client.exists_async(node)) is not None
                if data is not None and not exists:
                    _result(self._client.ensure_path_async(node.rpartition("/")[0]))
                self._commit(node, data, term, exists=exists)
            if not path.startswith(_UNWATCHED):
                return self._read([path])
            with self._reading:
                nodes = dict(self.view.nodes)
                nodes.pop(path, None)
                self._publish(nodes if data is None else nodes | {path: data})

    def _commit(self, node: str, data: bytes | None, term: int | None, *, exists: bool) -> None:
        transaction = self._client.transaction()
        transaction.check(_ROOT, -1 if term is None else term)
        if exists:
            transaction.delete(node) if data is None else transaction.set_data(node, data)
        elif data is not None:
            transaction.create(node, data)
        outcomes = _result(transaction.commit_async())  # a failed transaction returns its errors
        if isinstance(outcomes[0], exceptions.BadVersionError):
            self._term = None if self._term == term else self._term
            raise Deposed(f"term {term} is over")
        if isinstance(outcomes[-1], Exception):
            raise outcomes[-1]

    @contextlib.contextmanager
    def _reachable(self) -> Iterator[None]:
        """kazoo queues calls while it is disconnected; fail instead."""
        if not self._client.connected:
            raise Unavailable(f"ZooKeeper at {self._hosts} is out of reach")
        try:
            yield
        except (exceptions.NoAuthError, exceptions.AuthFailedError):
            raise Unauthenticated(
                "ZooKeeper refuses access to this cluster's records; check --zookeeper-auth"
            ) from None
        except (exceptions.KazooException, KazooTimeoutError) as error:
            raise Unavailable(f"ZooKeeper at {self._hosts} did not answer ({type(error).__name__})") from None

    def _owns(self, stat: Any) -> bool:
        session = self._client.client_id
        return stat is not None and session is not None and stat.ephemeralOwner == session[0]

    def _on_state(self, state: str) -> None:
        if state == KazooState.CONNECTED:
            self._stale.put(_EVERYTHING)  # kazoo drops all watches when it disconnects
        else:
            self._term = None

    def _on_change(self, event: Any) -> None:
        if event.path is not None:
            self._stale.put(event.path.removeprefix(_ROOT).lstrip("/"))

    def _follow(self) -> None:
        stale: set[str | None] = set()
        while True:
            with contextlib.suppress(queue.Empty):
                stale.add(self._stale.get(timeout=0.5 if stale else None))
                while True:
                    stale.add(self._stale.get_nowait())
            if None in stale:
                return
            try:
                with self._reachable():
                    if _EVERYTHING in stale:
                        self._check_same_cluster()
                    if any(path == _EVERYTHING or path in self._members for path in stale):
                        self._hold_members()
                    self._read((path for path in stale if path is not None), following=True)
                stale.clear()
            except Error as error:
                log.log(logging.DEBUG if isinstance(error, Unavailable) else logging.ERROR, "%s", error)

    def _check_same_cluster(self) -> None:
        """To a worker, a ZooKeeper that lost its data would look as if every model had been dropped."""
        root = _result_or_none(self._client.get_async(_ROOT))
        if root is None or root[0].decode() != self.cluster_id:
            log.error(
                "ZooKeeper at %s no longer holds cluster %s; restore its data", self._hosts, self.cluster_id
            )
            raise exceptions.NoNodeError

    def _hold_members(self) -> None:
        with self._reading:
            for path, data in self._members.items():
                node = f"{_ROOT}/{path}"
                held = _result_or_none(self._client.get_async(node))
                if held is not None and self._owns(held[1]):
                    if held[0] != data:
                        _result(self._client.set_async(node, data))
                    continue
                # A node of another session is a predecessor's, and would vanish with it.
                _result_or_none(self._client.delete_async(node))
                _result(self._client.create_async(node, data, ephemeral=True, makepath=True))

    def _watch_for(self, path: str) -> Any:
        return None if f"{path}/".startswith(_UNWATCHED) else self._on_change

    def _read(self, paths: Iterable[str], *, following: bool = False) -> None:
        """Read and watch the given records and folders.

        When `following` a folder's watch, only the records that have come or gone: the others have their own.
        """
        client, paths = self._client, set(paths)
        with self._reading:
            root = client.get_async(_ROOT)
            nodes = dict(self.view.nodes)
            if _EVERYTHING in paths:
                nodes.clear()
                paths = set(_result(client.get_children_async(_ROOT, self._on_change)))
            records = {path for path in paths if "/" in path}
            for folder in paths - records:
                names = _result_or_none(
                    client.get_children_async(f"{_ROOT}/{folder}", self._watch_for(folder))
                )
                listed = {f"{folder}/{name}" for name in names or ()}
                known = {path for path in nodes if path.startswith(folder + "/")}
                records |= listed ^ known if following else listed | known
            calls = {path: client.get_async(f"{_ROOT}/{path}", self._watch_for(path)) for path in records}
            for path, call in calls.items():
                nodes.pop(path, None)
                if (found := _result_or_none(call)) is not None:
                    nodes[path] = found[0]
            if _result(root)[0].decode() != self.cluster_id:
                raise exceptions.NoNodeError
            self._publish(nodes)
