"""The token and TLS, on every port of a cluster."""

import contextlib

import grpc
import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import mixwell
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_cluster.serving import Endpoint, Server
from mixwell_proto.calls import path_of
from mixwell_proto.channels import Access
from tests.processes import ZOOKEEPER_JAR, Cluster, ZooKeeper, free_port

TOKEN = "correct-horse"


def services_of(channel):
    """What a stranger's client would learn by reflection."""
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = descriptor_pool.DescriptorPool(database)
    return [pool.FindServiceByName(name) for name in database.get_services()]


def health(channel):
    return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=5).status


def methods_by_role(node):
    found = {}
    for member in node.registry.view.members:
        with grpc.insecure_channel(member.address) as channel:
            assert health(channel) == health_pb2.HealthCheckResponse.SERVING
            found[member.role] = [
                path_of(method) for service in services_of(channel) for method in service.methods
            ]
    return found


def test_every_call_but_the_health_check_needs_the_token():
    with Node(NodeSettings()) as unguarded:
        unguarded.add_cluster(1)
        methods = methods_by_role(unguarded)
    assert {"/mixwell.v1.Online/Train", "/mixwell.v1.Replicas/Seal"} <= {
        path for paths in methods.values() for path in paths
    }

    with Node(NodeSettings(Endpoint(access=Access(TOKEN)))) as node:
        node.add_cluster(1)
        for member in node.registry.view.members:
            with grpc.insecure_channel(member.address) as channel:
                assert health(channel) == health_pb2.HealthCheckResponse.SERVING
                for path in set(methods[member.role]) - {"/grpc.health.v1.Health/Check"}:
                    for metadata in (), [("authorization", "Bearer wrong")]:
                        with pytest.raises(grpc.RpcError) as refusal:
                            channel.unary_unary(path)(b"", timeout=5, metadata=metadata)
                        assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED, path
        with pytest.raises(mixwell.Unauthenticated):
            mixwell.connect(node.address)
        with mixwell.connect(node.address, token=TOKEN) as mw:
            mw.classifier("model").train(["a"], ["b"])
            assert mw.model("model").mix().examples == 1


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_listening_beyond_loopback_needs_a_token(host):
    with pytest.raises(mixwell.InvalidInput, match="needs --token"):
        Server(Endpoint(host))


def test_a_port_in_use_is_a_clear_error():
    with contextlib.ExitStack() as stack:
        first = Server(Endpoint(port=(port := free_port())))
        first.start()
        stack.callback(first.stop)
        with pytest.raises(mixwell.Conflict, match=f"{port}: the port is taken"):
            Server(Endpoint(port=port))


@pytest.mark.skipif(
    not ZOOKEEPER_JAR.exists(), reason="it configures ZooKeeper, so MIXWELL_ZOOKEEPER will not do"
)
def test_tls_on_every_link_and_no_secret_in_the_logs(tmp_path):
    authority, (ca, pem, other_ca) = (
        trustme.CA(),
        (tmp_path / f"{name}.pem" for name in ("ca", "own", "other")),
    )
    authority.cert_pem.write_to_path(ca)
    trustme.CA().cert_pem.write_to_path(other_ca)
    issued = authority.issue_cert("127.0.0.1", "localhost")
    (tmp_path / "own.pem").write_bytes(issued.cert_chain_pems[0].bytes())
    issued.private_key_pem.write_to_path(key := tmp_path / "key.pem")
    (tmp_path / "both.pem").write_bytes(pkcs8(key.read_bytes()) + pem.read_bytes())
    secure_port = free_port()
    zookeeper = ZooKeeper(
        tmp_path / "zookeeper",
        f"secureClientPort={secure_port}\nsecureClientPortAddress=127.0.0.1\n"
        "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n"
        f"ssl.keyStore.location={tmp_path / 'both.pem'}\nssl.trustStore.location={ca}\n",
    )
    options = ["--token", TOKEN, "--tls-ca", ca, "--tls-certificate", pem, "--tls-key", key]
    options += ["--zookeeper-tls", "--zookeeper-auth", "mixwell:battery-staple"]
    with contextlib.ExitStack() as stack:
        stack.callback(zookeeper.kill)
        zookeeper.ready()
        cluster = stack.enter_context(Cluster(f"127.0.0.1:{secure_port}", tmp_path, *options, workers=1))
        model = cluster.connect(token=TOKEN, tls_ca=ca).classifier("model")
        model.train(["a"], ["b"])
        assert model.mix().examples == 1
        for trusted in None, other_ca:
            with pytest.raises(mixwell.Unavailable):
                cluster.connect(token=TOKEN, tls_ca=trusted, timeout=0.1)
        for daemon in cluster.daemons:
            with grpc.insecure_channel(daemon.address) as plain, pytest.raises(grpc.RpcError):
                health(plain)
            assert TOKEN not in daemon.log.read_text() and "battery" not in daemon.log.read_text()


def pkcs8(key):
    """The only form of key that ZooKeeper reads."""
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return serialization.load_pem_private_key(key, None).private_bytes(*formats)
