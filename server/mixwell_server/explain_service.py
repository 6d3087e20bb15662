"""The Explain service of a worker."""

from mixwell_core.errors import Conflict, InvalidInput
from mixwell_core.models import Mixable
from mixwell_core.online.model import Model
from mixwell_core.spec import check_feature_count
from mixwell_proto import codec
from mixwell_proto.v1.explain_pb2 import FeaturesRequest, NamedValues, TopFeaturesRequest
from mixwell_server.worker import Worker


def _online(model: Mixable) -> Model:
    if not isinstance(model, Model):
        raise Conflict("only a model that learns online can name its features")
    return model


class ExplainService:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def features(self, request: FeaturesRequest) -> NamedValues:
        example = codec.read_examples(request.example)
        if example.rows != 1:
            raise InvalidInput(f"the request holds {example.rows} examples instead of one")
        replica = self._worker.prepare(request.model, request.model_id, example).replica
        names, values = replica.inspect(lambda model: _online(model).features_of(example))
        return NamedValues(names=names, values=values.tolist())

    def top_features(self, request: TopFeaturesRequest) -> NamedValues:
        check_feature_count(request.count)
        labels = codec.read_labels(request.label)
        if len(labels) > 1:
            raise InvalidInput("the request holds more than one label")
        label = labels[0] if labels else None
        replica = self._worker.holdings.named(request.model, request.model_id).replica
        names, weights = replica.inspect(lambda model: _online(model).top_features(label, request.count))
        return NamedValues(names=names, values=weights.tolist())
