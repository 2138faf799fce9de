import base64
import random
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.policy.actions import Action
from broker.policy.redaction import MAX_RECORDED, REDACTED, redact, redact_action

# Model-written. § stands for a password that nothing but its place gives away.
PLACES = r"""
export GITHUB_TOKEN=§
AWS_SECRET_ACCESS_KEY='§' aws s3 ls
PGPASSWORD="§" psql -h db
MYSQL_PWD=§ mysql
DB_PASS=§ STRIPE_KEY=§ SECRET_KEY_BASE=§ rails s
docker run -e API_KEY=§ -e "CLIENT_SECRET=§" app
curl -H 'Authorization: Bearer §' https://api.example.com
curl -H "Authorization: Basic §" -H "Accept: text/plain" https://api.example.com
curl -H 'X-Api-Key: §' -H "PRIVATE-TOKEN: §" https://api.example.com
curl -H 'Cookie: §' https://example.com
curl -b '§' https://example.com
curl -u me:§ https://example.com -d 'a'
curl -su 'me:§' https://example.com
curl --user=me:§ https://example.com
curl 'https://example.com/a?access_token=§&page=2'
curl "https://example.com/a?x=1&key=§"
curl -d '{"user":"me","password":"§"}' https://example.com
curl -d "{\"client_secret\": \"§\"}" https://example.com
curl -X POST https://hooks.slack.com/services/§
sh -c "curl -H \"Authorization: token §\" https://example.com"
http -a me:§ example.com
wget --password=§ ftp://example.com
git clone https://me:§@github.com/acme/site
psql postgres://me:§@db:5432/app
redis-cli -u redis://:§@cache
redis-cli -h cache -a § ping
mysql -u root -p§ app
mysqldump -P 3306 -p'§' app
mongosh -u me -p § app
sshpass -p § ssh host
docker login -u me -p § registry.example.com
echo § | docker login -u me --password-stdin
printf '%s' '§' | gh auth login --with-token
gh auth login --with-token <<< §
echo -n "§" | fb secret set NPM_TOKEN
gh secret set DEPLOY --body '§'
aws configure set aws_secret_access_key §
aws ssm put-parameter --name db --value § --type SecureString
aws secretsmanager create-secret --name db --secret-string '§'
npm config set //registry.example.test/:_authToken §
npm publish --//registry.example.test/:_authToken=§
twine upload -u __token__ -p § dist/a.whl
kubectl create secret generic db --from-literal=url=§
kubectl --token § get pods
helm install db --set auth.password=§ chart
terraform apply -var 'db_password=§'
java -Dspring.datasource.password=§ -jar app.jar
vault login §
openssl rsa -passin pass:§ -in key.pem
ssh-keygen -t ed25519 -N '§' -f key
unzip -P § a.zip
htpasswd -bc users me §
psql -c "ALTER USER me PASSWORD '§'"
python -c "connect(password='§', host='db')"
node -e 'login({apiKey: "§"})'
""".strip().splitlines()

ORDINARY = r"""
git commit -m "auth: fix the token refresh"
git commit -m "fix login" -a --author 'Me <me@example.com>'
git push -u origin main:release
git checkout 3f786850e387550fdab836ed7e6dc881de23001b
git switch -c sk-learn-integration-tests
git clone git@github.com:acme/site.git
grep -rn "password=" src "docs"
grep -rn 'token' src | head
rg 'Bearer authentication' docs
docker run -u 1000:1000 -p 8080:80 app
docker login -u me --password-stdin
docker build --no-auth .
date -u +%H:%M
mkdir login -p src
mysql -P3306 -p app
export TOKEN="$(gh auth token)" API_KEY=$KEY PASSWORD="${PASSWORD}"
curl -H "Authorization: Bearer $TOKEN" https://api.example.com
curl -u "me:$PASSWORD" https://example.com
curl http://localhost:4873/@acme/site
npm_config_registry_timeout=5 npm install
python train.py --max-tokens 500 --tokenizer gpt2 sort_key=name
python -c "print(token==1)"
cat src/main/java/AbstractOAuth2AuthenticationProcessingFilter.java
ls Users/me/Documents/Projects2024/MyAppOne
cat /home/me/Library/Caches/Build2024/output
gh auth status && gh secret list
""".strip().splitlines()


@pytest.mark.parametrize("place", PLACES)
def test_a_password_goes_and_every_other_character_stays(place):
    assert redact(place.replace("§", "hunter-two")) == place.replace("§", REDACTED)


@pytest.mark.parametrize("place", PLACES)
def test_the_same_in_a_command_that_is_already_split(place):
    if "|" in place or "<<<" in place:
        place = shlex.join(["sh", "-c", place])
    argv = shlex.split(place.replace("§", "hunter-two"))
    for action in (Action.command(argv), Action.injection("T", argv, pinned=False)):
        assert "hunter" not in str(redact_action(action))


@pytest.mark.parametrize("command", ORDINARY)
def test_an_ordinary_command_is_left_intact(command):
    assert redact(command) == command


@pytest.mark.parametrize(
    "command",
    [
        "PASSWORD=zq,zq}zq=zq ls",
        "PASSWORD='zq zq;zq' ls",
        r'PASSWORD="zq\"zq" ls',
        r"PASSWORD=zq\&zq ls",
        "PASSWORD=$'zq' ls",
        "PASSWORD='$zq' ls",
        "psql postgres://me:zq/zq@zq@db/app",
        "curl -u 'me:zq zq' example.com",
        "cat > a.yaml <<EOF\npassword: zq\nEOF",
        "echo '-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\n\nzq\n-----END RSA PRIVATE KEY-----' > key",
    ],
)
def test_nothing_is_left_of_an_awkward_password(command):
    cleaned = redact(command)
    assert "zq" not in cleaned
    assert shlex.split(cleaned)[-1][-3:] == command[-3:].strip()


@pytest.mark.parametrize(
    "prefix", ["ghp_", "github_pat_", "glpat-", "sk-ant-", "xoxb-", "npm_", "hvs.", "AIza"]
)
def test_a_token_is_known_by_its_prefix(prefix):
    assert redact(f"deploy {prefix}{'a1B2-' * 5} now") == "deploy REDACTED now"


def test_nearly_every_random_key_is_known_by_its_looks():
    chance = random.Random(1)
    keys = [base64.b64encode(chance.randbytes(30)).decode() for _ in range(500)]
    assert sum(key in redact(f"deploy {key}") for key in keys) <= 15


def test_known_values_go_whole_even_where_the_text_is_cut():
    assert redact("a open-sesame-street b", ["open-sesame", "open-sesame-street", ""]) == "a REDACTED b"
    assert "open" not in redact("x" * (MAX_RECORDED - 5) + "open-sesame", ["open-sesame"])
    assert redact_action(Action.command(["echo", "it's mine"]), ["it's mine"]).subject == "echo REDACTED"


def test_other_capabilities_keep_their_shape():
    paths = Action.files("write", ["/a b/c", "/d"])
    assert redact_action(paths) == paths
    assert (
        redact_action(Action.browser("https://a.test/?token=abc")).subject == "https://a.test/?token=REDACTED"
    )


@pytest.mark.timeout(20)  # Not a measurement: a pattern that blew up would take hours.
@pytest.mark.parametrize(
    "piece",
    ["token", 'token="', "a", "-", "://a:", "curl -u ", "mysql ", "eyJ-", "cookie:", "echo a|", "\\", " "],
)
def test_repetition_does_not_blow_up(piece):
    assert len(redact(piece * 100_000)) <= MAX_RECORDED


@given(st.lists(st.sampled_from([*" '\"\\=:$\n", "token", "curl -u a", "--password", "cookie", "x"])))
def test_any_text_can_be_redacted(pieces):
    assert redact("ls; " + "".join(pieces)).startswith("ls; ")
