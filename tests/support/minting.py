"""An OAuth server and GitHub's app endpoints, as handlers for `Server`. Each is its own API too."""

import base64
import json
import secrets
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote_plus

import jwt

from tests.support.servers import response


def as_json(fields, status="200 OK"):
    return response(json.dumps(fields).encode(), "Content-Type: application/json", status=status)


class Issuer:
    def __init__(self):
        self.tokens, self.asked, self.seconds, self.delay = [], [], 3600, 0

    def __call__(self, seen):
        seen.body()
        if (answer := self.mint(seen)) is not None:
            return answer
        sent = seen.headers.get("authorization", "").rpartition(" ")[2]
        if seen.target == "/everything":
            return as_json(self.tokens)
        if sent not in self.tokens:
            return as_json({"message": "Bad credentials"}, "401 Unauthorized")
        return as_json({"number": self.tokens.index(sent), "echo": sent})

    def new_token(self, prefix):
        time.sleep(self.delay)
        self.tokens.append(prefix + secrets.token_urlsafe(45))
        return self.tokens[-1]


class OAuthServer(Issuer):
    """A refresh token works once, as with providers that rotate them."""

    def __init__(self, client_secret, refresh_token):
        super().__init__()
        self.client_secret, self.refresh_token, self.spoil = client_secret, refresh_token, {}

    def mint(self, seen):
        if seen.target != "/token":
            return None
        self.asked.append(form := dict(parse_qsl(seen.body().decode())))
        basic = base64.b64decode(seen.headers.get("authorization", "").removeprefix("Basic ")).decode()
        login = (
            [*map(unquote_plus, basic.split(":"))]
            if basic
            else [form["client_id"], form.get("client_secret")]
        )
        if login != ["my client", self.client_secret]:
            return as_json({"error": "invalid_client", "error_description": str(login)}, "401 Unauthorized")
        answer = {"token_type": "Bearer", "expires_in": self.seconds}
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] != self.refresh_token:
                return as_json({"error": "invalid_grant", "error_description": str(form)}, "400 Bad Request")
            answer["refresh_token"] = self.refresh_token = secrets.token_urlsafe()
        return as_json(answer | {"access_token": self.new_token("at.")} | self.spoil)


class GitHub(Issuer):
    def __init__(self, public_key):
        super().__init__()
        self.public_key = jwt.Key.load(public_key, "RS256")

    def mint(self, seen):
        path = seen.target.removeprefix("/api/v3")
        if not path.endswith(("/installation", "/access_tokens")):
            return None
        try:
            assertion = seen.headers["authorization"].removeprefix("Bearer ")
            claims = jwt.decode(assertion, self.public_key, ["RS256"], issuer="1234")
        except jwt.InvalidTokenError:
            return as_json({"message": "A JSON web token could not be decoded"}, "401 Unauthorized")
        assert claims["exp"] <= time.time() + 600
        assert seen.headers["user-agent"]
        if path == "/repos/acme/shop/installation":
            return as_json({"id": 77})
        if (seen.method, path) != ("POST", "/app/installations/77/access_tokens"):
            return as_json({"message": "Not Found"}, "404 Not Found")
        self.asked.append(json.loads(seen.body()))
        expiry = datetime.fromtimestamp(time.time() + self.seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return as_json({"token": self.new_token("ghs_"), "expires_at": expiry}, "201 Created")
