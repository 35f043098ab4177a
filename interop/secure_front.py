"""Stands in front of a plain broker on loopback, and asks for TLS and SASL as a secured one would."""

import base64
import hashlib
import hmac
import socket
import struct
import threading
from contextlib import suppress

HANDSHAKE, VERSIONS, AUTHENTICATE = 17, 18, 36
UNSUPPORTED_VERSION, AUTHENTICATION_FAILED = 35, 58


def receive(stream):
    size = stream.read(4)
    if len(size) < 4:
        raise EOFError
    return stream.read(int.from_bytes(size))


def send(stream, message):
    stream.write(len(message).to_bytes(4) + message)
    stream.flush()


def plain(user, password):
    """Gets each of the client's messages, and yields the answer. It ends early if the password is wrong."""
    if (yield).split(b"\0")[1:] == [user, password]:
        yield b"", True


def scram(user, password):
    first = (yield).removeprefix(b"n,,")
    challenge = b"r=" + first.split(b",r=")[1] + b"front,s=" + base64.b64encode(b"salt") + b",i=4096"
    final, proof = (yield challenge, False).rsplit(b",p=", 1)
    salted, said = (
        hashlib.pbkdf2_hmac("sha256", password, b"salt", 4096),
        b",".join([first, challenge, final]),
    )
    client_key, server_key = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    signature = hmac.digest(hashlib.sha256(client_key).digest(), said, "sha256")
    expected = bytes(one ^ other for one, other in zip(client_key, signature, strict=True))
    if first.startswith(b"n=" + user + b",") and base64.b64decode(proof) == expected:
        yield b"v=" + base64.b64encode(hmac.digest(server_key, said, "sha256")), True


class SecureFront:
    def __init__(self, broker, tls, user, password):
        host, port = broker.split(":")
        self.broker, self.tls, self.credentials = (host, int(port)), tls, (user.encode(), password.encode())
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=self.listener.accept()[:1], daemon=True).start()

    def serve(self, connection):
        with (
            suppress(OSError, EOFError),
            self.tls.wrap_socket(connection, server_side=True) as secured,
            socket.create_connection(self.broker) as upstream,
        ):
            client, broker = secured.makefile("rwb"), upstream.makefile("rwb")
            # The broker must not tell the client of a way round.
            own, its = (self.broker[0].encode() + port.to_bytes(4) for port in (self.port, self.broker[1]))
            if self.authenticate(client, broker):
                while True:
                    send(broker, receive(client))
                    send(client, receive(broker).replace(its, own))

    def authenticate(self, client, broker):
        while True:
            request = receive(client)
            kind, version, correlation, name_length = struct.unpack(">hh4sh", request[:10])
            body = request[10 + max(name_length, 0) :]
            if kind == VERSIONS and version > 0:
                send(client, correlation + struct.pack(">hihhh", UNSUPPORTED_VERSION, 1, VERSIONS, 0, 0))
            elif kind == VERSIONS:
                send(broker, request)
                known = {each[0]: each for each in struct.iter_unpack(">hhh", receive(broker)[10:])}
                known |= {HANDSHAKE: (HANDSHAKE, 0, 1), AUTHENTICATE: (AUTHENTICATE, 0, 0)}
                listed = b"".join(struct.pack(">hhh", *each) for each in known.values())
                send(client, correlation + struct.pack(">hi", 0, len(known)) + listed)
            elif kind == HANDSHAKE:
                exchange = (plain if body[2:] == b"PLAIN" else scram)(*self.credentials)
                next(exchange)
                send(client, correlation + struct.pack(">hi", 0, 1) + body)
            elif kind == AUTHENTICATE:
                try:
                    answer, is_done = exchange.send(body[4:])
                except StopIteration:
                    send(client, correlation + struct.pack(">hh7si", AUTHENTICATION_FAILED, 7, b"go away", 0))
                    return False
                send(client, correlation + struct.pack(">hhi", 0, -1, len(answer)) + answer)
                if is_done:
                    return True
            else:
                return False
