"""Street addresses and passwords, which are detected by the words in `pii.toml`."""

import pytest

from bot.errors import SetupError
from bot.markov.batch import tokenize_batch
from bot.text import addresses, numbers, passwords, pii_words
from bot.text.pii import find_private_tokens
from bot.text.tokenizer import join_tokens, tokenize_message
from bot.types import MessageRecord

# Square brackets mark the private part.
ADDRESSES = [
    "i live at [14 Maple Street] now",
    "[221b baker st] is the place",
    "see [1600 Pennsylvania Ave NW] today",
    "[14 MAPLE STREET]",
    "at [１４ Maple Street]",
    "at [350 5th Ave,] upstairs",
    "at [123 W 42nd St]",
    "at [12 N. Main St.]",
    "at [12-14 St. John's Road]",
    "at [4/12 Martin Luther King Blvd]",
    "at [14, Maple Street]",
    "at [3 Park Place Road]",
    "at [742 evergreen terrace, springfield, or 97477] ok",
    "at [Flat 2, 221B Baker Street, London NW1 6XE] ok",
    "at [24 Sussex Drive Apt #4, Ottawa, ON K1M 1M4] ok",
    "at [14 Maple Street\nSpringfield, IL 62704-1234]",
    "at [42 wallaby way] ok",
    "at [4 Privet Close] ok",
    "i live at [4 privet close] ok",
    "try [PO Box 123] or [p.o. box 45]",
    "at [14 Maple Street] since 2019",
    "from 9 to [14 Maple Street]",
]
PASSWORDS = [
    "my pw [hunter2]",
    "my pw [hunter2] ok",
    "pwd: [sunshine]",
    "[pwd:sunshine]",
    "PW = [sunshine]",
    "pw - [sunshine]",
    "pass: [sunshine]",
    "wifi password is [correcthorse]",
    "wifi password [correcthorse]",
    "the password is [“sunshine”] but do not share it",
    "the password is: [sunshine]",
    "the password's [sunshine]",
    "the password is now [sunshine]",
    "the password for the guest wifi is [sunshine]",
    "the passphrase is [purple monkey dishwasher] if you need it",
    "changed my password to [sunshine]",
    "my pass is [sunshine]",
    "the pass is [red#fox]",
    "password:\n[sunshine]",
    "the password is [sunshine.]\nSee you",
    "İİİİİİİİİİ password is [sunshine] ok",
    "my ｐａｓｓｗｏｒｄ is [sunshine]",
    "my pass\u200bword is [sunshine]",
    "das Passwort ist [katze77]",
]
ORDINARY_MESSAGES = [
    "my password is wrong",
    "my password is not working",
    "my password is too short",
    "my password was changed yesterday",
    "what is the password?",
    "I forgot my password again",
    "I forgot my password\nSomebody help",
    "use a password manager",
    "it needs a password to install things",
    "passwords are annoying",
    "the battle pass is expensive",
    "pass param1 to it",
    "the compass is broken",
    "we got pwned: totally",
    "das Passwort ist falsch",
    "a 2 way street",
    "a 500 gb hard drive",
    "it is a 20 minute drive",
    "3 houses down the road",
    "1 simple way to get 1000 points",
    "we need 2 top lane players",
    "version 1.14 maple street",
    "it costs $14 main street prices",
    "Maple Street is closed",
    "got 2 stars and 14 maple stripes",
]


def remove_markers(example):
    return example.replace("[", "").replace("]", "")


def get_public_words(example):
    return " ".join(part.split("]")[-1] for part in example.split("[")).split()


@pytest.mark.parametrize("example", ADDRESSES + PASSWORDS)
def test_tokenize_drops_only_pii_span(example):
    assert join_tokens(tokenize_message(remove_markers(example))).split() == get_public_words(
        example
    )


@pytest.mark.parametrize("example", ADDRESSES + PASSWORDS)
def test_private_tokens_finds_pii_span_in_stored_tokens(example):
    tokens = ["", *remove_markers(example).replace("\n", "  ").split(" "), ""]
    private_indexes = find_private_tokens(tokens)
    public_tokens = [token for index, token in enumerate(tokens) if index not in private_indexes]
    assert " ".join(public_tokens).split() == get_public_words(example)


@pytest.mark.parametrize("message", ORDINARY_MESSAGES)
def test_tokenize_keeps_ordinary_message(message):
    assert join_tokens(tokenize_message(message)) == message


def test_encode_removes_private_tokens_of_older_export():
    text = "wifi password is correcthorse at 14 Maple Street or freenitro.zip"
    batch = tokenize_batch([MessageRecord(text, tokens=["", *text.split(), ""])])
    assert list(batch.iter_texts()) == ["wifi password is at or"]


@pytest.fixture
def install_locale(tmp_path, monkeypatch):
    """Return a function that replaces the packaged locales with one `pii.toml`."""

    def clear_caches():
        for module in (pii_words, addresses, numbers, passwords):
            for value in vars(module).values():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()

    def install_locale_file(document):
        (tmp_path / "locales" / "without_pii").mkdir(parents=True)
        (tmp_path / "locales" / "xx").mkdir()
        (tmp_path / "locales" / "xx" / "pii.toml").write_text(document, "utf-8")
        monkeypatch.setattr("importlib.resources.files", lambda _package: tmp_path)
        clear_caches()

    yield install_locale_file
    clear_caches()


@pytest.mark.parametrize(
    ("document", "example"),
    [
        ('password = {keywords = ["senha"], connectors = ["é"]}', "minha senha é [abacaxi]"),
        ('password = {keywords = ["senha"]}', "minha senha: [abacaxi]"),
        ('password = {keywords = ["Пароль"]}', "мой пароль [котик2020]"),
        ('phone = {keywords = ["handy"]}', "mein Handy [48213]"),
        (
            'address = {formats = ["{street} {name} {number}"], streets = ["rua"]}',
            "na [Rua Nova, 4]",
        ),
        (
            'address = {formats = ["{name}{street} {number}"], streets = ["weg"]}',
            "[Waldweg 14a] ok",
        ),
        ('address = {formats = ["{number}丁目{number}番"]}', "ok [1丁目2番]"),
    ],
)
def test_locale_file_adds_words(install_locale, document, example):
    tokens = remove_markers(example).split()
    assert not find_private_tokens(tokens)
    install_locale(document)
    private_indexes = find_private_tokens(tokens)
    public_tokens = [token for index, token in enumerate(tokens) if index not in private_indexes]
    assert public_tokens == get_public_words(example)


def test_locale_file_adds_keyword_of_unspaced_script(install_locale):
    message = "パスワードはnekonekoです"
    assert "nekoneko" in join_tokens(tokenize_message(message))
    install_locale('password = {keywords = ["パスワード"], connectors = ["は"]}')
    assert "nekoneko" not in join_tokens(tokenize_message(message))
    assert join_tokens(tokenize_message("パスワードは忘れました")) == "パスワードは忘れました"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("[password", "not valid TOML"),
        ("password = 1", "password must be a table"),
        ("password.keyword = []", "unknown key password.keyword"),
        ('password.keywords = "senha"', "password.keywords must be a list"),
        ('password.keywords = [""]', "password.keywords must be a list"),
        ('address.formats = ["{city} {number}"]', "unknown placeholder {city}"),
        ('address.formats = ["{name} {street}"]', "lacks {number}"),
    ],
)
def test_invalid_locale_file_raises_error_with_path_and_cause(install_locale, document, cause):
    install_locale(document)
    with pytest.raises(SetupError, match=r"xx.pii\.toml") as error:
        tokenize_message("hello")
    assert cause in str(error.value)
