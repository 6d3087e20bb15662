"""The Models service: the leader's changes to the list of models."""

import uuid
from collections.abc import Iterator
from concurrent import futures

from google.protobuf.empty_pb2 import Empty

from mixwell_cluster.registry.view import MEMBERS, MODELS, ROSTER, path_to
from mixwell_cluster.threads import in_background
from mixwell_core.errors import AlreadyExists, Conflict, InvalidInput, LimitExceeded, NotFound, Unavailable
from mixwell_core.examples import LabelEdit, check_label
from mixwell_core.models import read_changes
from mixwell_core.spec import Limits, ModelSpec, check_model_name
from mixwell_mix.leadership import Leadership
from mixwell_mix.mixer import PATIENCE_SECONDS, Mixer
from mixwell_mix.round import Outcome
from mixwell_proto import arrays, codec
from mixwell_proto.v1.mixing_pb2 import Commit, ModelRecord
from mixwell_proto.v1.models_pb2 import (
    CreateRequest,
    EditLabelsRequest,
    ForgetWorkerRequest,
    LoadChunk,
    MixReply,
    MixRequest,
    ModelIdentity,
    ModelRequest,
    SaveChunk,
    SaveRequest,
)


def _new_identity(name: str, spec: ModelSpec) -> ModelIdentity:
    return ModelIdentity(name=name, id=uuid.uuid4().hex, spec=codec.spec_message(spec))


class ModelsService:
    def __init__(self, leadership: Leadership, mixer: Mixer, limits: Limits) -> None:
        self._leadership, self._registry, self._mixer, self._limits = (
            leadership,
            leadership.registry,
            mixer,
            limits,
        )

    def create(self, request: CreateRequest) -> ModelIdentity:
        name, spec = request.name, ModelSpec.of(**codec.given_settings(request.spec))
        check_model_name(name)
        with self._mixer.turn(name) as term:
            if (existing := self._registry.view.models.get(name)) is not None:
                spec.check_reopens(name, ModelSpec.of(**codec.given_settings(existing.identity.spec)))
                return existing.identity
            if spec.method == "svm":
                raise InvalidInput("an SVM is not created empty: train one with `svm`, and publish it")
            self._require_room()
            return self._list_empty(_new_identity(name, spec), term)

    def clear(self, request: ModelRequest) -> ModelIdentity:
        with self._mixer.turn(request.name) as term:
            spec = self._registry.view.model(request.name).identity.spec
            return self._list_empty(ModelIdentity(name=request.name, id=uuid.uuid4().hex, spec=spec), term)

    def drop(self, request: ModelRequest) -> Empty:
        with self._mixer.turn(request.name) as term:
            self._registry.view.model(request.name)
            self._leadership.write(path_to(MODELS, request.name), None, term)
            self._tell_workers(request.name)
        return Empty()

    def mix(self, request: MixRequest) -> MixReply:
        return self._reply(self._mixer.mix(request.name, best_effort=request.best_effort))

    def edit_labels(self, request: EditLabelsRequest) -> MixReply:
        edit = LabelEdit(tuple(codec.read_labels(request.add)), tuple(codec.read_labels(request.delete)))
        for label in *edit.add, *edit.delete:
            check_label(label)
        if max(len(edit.add), len(edit.delete)) > self._limits.labels:
            raise LimitExceeded(f"one call may edit {self._limits.labels:,} labels at most")
        with self._mixer.turn(request.name):
            spec = self._registry.view.model(request.name).identity.spec
            if spec.kind != "classifier" or spec.method == "svm":
                raise Conflict(
                    f"only an online classifier's labels can be edited, and {request.name!r} is none"
                )
            return self._reply(self._mixer.mix(request.name, edit=edit))

    def _reply(self, outcome: Outcome) -> MixReply:
        commit = outcome.model.commit
        return MixReply(
            version=commit.version,
            examples=commit.examples,
            absent_workers=self._registry.view.absent_workers,
        )

    def save(self, request: SaveRequest) -> Iterator[SaveChunk]:
        with self._mixer.turn(request.name):
            outcome = self._mixer.mix(request.name, best_effort=request.partial)
            view = self._registry.view
            if view.absent_workers and not request.partial:
                raise Conflict(
                    f"{', '.join(view.absent_workers)} may hold unmixed batches; restart or forget each such worker, "
                    "or save with partial=True"
                )
            holder = next((worker for worker in view.live_workers if worker.id not in outcome.missed), None)
            if holder is None:
                raise Unavailable(f"no worker holds the model {request.name!r}")
            _, whole = arrays.join(self._mixer.stub(holder).export(outcome.model))
        return arrays.split(SaveChunk(), whole)

    def load(self, chunks: Iterator[LoadChunk]) -> ModelIdentity:
        self._leadership.require_term()
        first, whole = arrays.join(chunks, self._limits.model_bytes)
        check_model_name(first.name)
        changes = read_changes(whole, first.source[:300] or "the model file")
        model = ModelRecord(
            identity=_new_identity(first.name, changes.spec), commit=Commit(examples=changes.examples)
        )
        with self._mixer.turn(first.name) as term:
            if first.name not in self._registry.view.models:
                self._require_room()
            elif not first.replace:
                raise AlreadyExists(f"the model {first.name!r} exists; load with replace=True to swap it")
            self._mixer.load(model, whole, term)
            self._tell_workers(first.name)
        return model.identity

    def forget_worker(self, request: ForgetWorkerRequest) -> Empty:
        term, view = self._leadership.require_term(), self._registry.refresh(MEMBERS, ROSTER)
        if any(worker.id == request.worker_id for worker in view.workers):
            raise Conflict(f"{request.worker_id} is running; stop it, and it leaves by itself")
        if request.worker_id not in view.absent_workers:
            raise NotFound(f"no absent worker has the id {request.worker_id[:60]!r}")
        self._leadership.write(path_to(ROSTER, request.worker_id), None, term)
        return Empty()

    def _require_room(self) -> None:
        if len(self._registry.view.models) >= self._limits.models:
            raise LimitExceeded(f"the cluster has its limit of {self._limits.models:,} models")

    def _list_empty(self, identity: ModelIdentity, term: int) -> ModelIdentity:
        self._leadership.write(path_to(MODELS, identity.name), ModelRecord(identity=identity), term)
        self._tell_workers(identity.name)
        return identity

    def _tell_workers(self, name: str) -> None:
        """Their watches would tell them too, but perhaps not before the next call."""
        stubs = [self._mixer.stub(worker) for worker in self._registry.view.live_workers]
        futures.wait(
            [in_background(stub.refresh, ModelRequest(name=name)) for stub in stubs], PATIENCE_SECONDS
        )
