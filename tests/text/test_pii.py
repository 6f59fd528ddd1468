"""Tests of private data removal, and of false positives."""

import phonenumbers
import pytest
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from bot.text.cleaning import NO_SPACE_MARKER
from bot.text.pii import find_private_tokens
from bot.text.tokenizer import are_valid_tokens, join_tokens, tokenize_message


def parse_examples(text):
    """Split `text` into examples at each " | " and line break."""
    return [example.strip() for line in text.strip().splitlines() for example in line.split(" | ")]


CARD_NUMBERS = parse_examples("""
    4111 1111 1111 1111 | 4111-1111-1111-1111 | 4111111111111111 | 5500.0000.0000.0004
    3782 822463 10005 | 4111 - 1111 - 1111 - 1111 | 4111,1111,1111,1111 | 4111_1111_1111_1111
    4111 1111 1111 1111 04/29 123 | 4111111111111111|04|29|123 | 1111 2222 3333 4444
    4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 | ４１１１ １１１１ １１１１ １１１１ | 6200 0000 0000 0000 003
    5100 0000 0000 0000
""")
PHONE_NUMBERS = parse_examples("""
    +1 (415) 555-0132 | (415) 555-0132 | 415.555.0132 | 415 555 0132 | 4155550132 | 555-0132
    1-800-555-0199 | 1.800.555.0199 | 415-555-0132x12 | +44 (0)20 7946 0958 | 020 7946 0958
    06 12 34 56 78 | 06.12.34.56.78 | +33 6.12.34.56.78 | 030/1234567 | 0049 30 / 123 456
    8 (912) 345-67-89 | 612 345 678 | 98765 43210 | (11) 91234-5678 | 9123 4567 | 22 34 51 78
    ٠٥٠ ١٢٣ ٤٥٦٧ | ۰۹۱۲۳۴۵۶۷۸۹ | ९८७६५ ४३२१० | ０９０－１２３４－５６７８ | 415–555–0132
    090ー1234ー5678 | 415\u202f555\u202f0132 | +1.4155550132 | 0470 12.10.15 | 1-800-FLOWERS
    415•555•0132 | 415·555·0132 | 415_555_0132
    760 870 6750 | 800 200 5000 | 1 760 870 6750 | 910 940 240 | 8360 7070 | 99 60 10 30
    98760 43210 | 8 910 340 60 80 | 870 6751 | 611 23 45
""")
NETWORK_ADDRESSES = parse_examples("""
    203.0.113.7 | 8.8.8.8 | 192.0.2.1:25565 | 10.0.0.0/8 | (198.51.100.23). | ip=192.0.2.44
    192.168.001.001 | 2001:db8::1 | [2001:db8::8a2e:370:7334]:443 | fe80::1%eth0 | 203[.]0[.]113[.]7
    2001:0db8:85a3:0000:0000:8a2e:0370:7334 | ::ffff:192.0.2.1 | addr:2001:db8::7.
    00:1a:2b:3c:4d:5e | 192.0.2.1-254 | 00-1A-2B-3C-4D-5E
""")
IDENTITY_NUMBERS = parse_examples("""
    DE89 3704 0044 0532 0130 00 | DE89370400440532013000 | GB82 WEST 1234 5698 7654 32
    nl91 abna 0417 1643 00 | NO9386011117947 | FR14 2004 1010 0505 0001 3M02 606
    MT84 MALT 0110 0001 2345 MTLC AST0 01S | 20-45-77 31926819 | 078-05-1120 | 078 05 1120
    QQ 12 34 56 C | QQ123456C | 123.456.789-09 | 12345678Z | X1234567L | RSSMRA85T10A562S
    2345 6789 0123 | ABCPE1234F | 756.1234.5678.97 | 85.07.30-033.61 | 131052-308T | 850730-1234
    1 85 05 78 006 084 36 | 11010519491231002X | S1234567D | 12.345.678-5 | A123456(3)
    AB1234567 | L01X00T47
""")
KEYS = parse_examples("""
    7XK2P-QW9RT-M4N8B | 7xk2p-qw9rt-m4n8b | ABCDE-FGHIJ-KLMNO | ABCD-1234-EFGH | 7XK2P QW9RT M4N8B
    VK7JG-NPHTM-C97JM-9MPGT-3V66T | B2C4D6-E8F1-G3H5J7-K9L2-M4N6P8 | B0K3M9Q2X7L5N8P4
    Tr0ub4dor&3x | tr0ub4dor&3x | P@ssw0rd | Passw0rd! | Summer2024! | xK9#mQ2$vL | xk9mp2vlq8
    MyDog$Rex77 | "S3cur3Pass", | 1q2w3e4r5t | password123 | c0rr3ct-h0rse | Pa$$word
    Welcome1! | aB3$xY9.kL | kJ8(mN2)pQ5 | 9FJ2K - L8XQ4 - ZP7WM | letM31n! | !QAZ2wsx
    J4n3D03#1 | QUbZOHINhlBS5YQB | 5ovdlssXdBy82qGi
""")
DOMAINS = parse_examples("""
    zqxv.net | zqxv.io | zqxv.ru | zqxv.co.uk | ZQXV.NET | Zqxv.Net | (zqxv.xyz) | zqxv.gift!
    free-zqxv.shop | play.zqxv.me:25565 | zqxv.it | zqxv.pl | zqxv.cc | zqxv.ai | zqxv.com.py
    zqxv.sh/x | пример.рф | münchen.de | xn--e1afmkfd.xn--p1ai | t.me | zqxv.app. | zqxv.dev's
    zqxv.onion | app.zqxv.ai | freeZqxv.ai | zqxv.net(free)
    freenitro.zip | FreeNitro.ZIP | setup.zip | backup.zip | clip.mov | zqxv.sh
    zqxv.py | zqxv.md | zqxv.rs | zqxv.so | zqxv.properties | a_b.zqxv.zip | v1.2.zqxv.pl
""")
OBFUSCATED_EXAMPLES = parse_examples("""
    discord.**gg**/abcdef | discord.*gg*/abcdef | discord._gg_/abcdef | discord.`gg`/abcdef
    discord\\.gg/abcdef | discord.g\u200bg/abcdef | discord\u2060.\u00adgg/abcdef | zqxv.n*e*t
    zqxv.~~net~~ | zqxv.n__e__t | ht**tps:**//zqxv/a | me**@**zqxv.de | ｚｑｘｖ．ｎｅｔ
    zqxv[.]net | zqxv(.)net
    zqxv(dot)net | zqxv。net | discord . gg / abcdef | **4111** 1111 `1111` _1111_
    41\u200b11 11\u200b11 1111 1111 | 203.0.**113**.7 | 415\\-555\\-0132 | Tr0ub**4dor**&3x
""")
PRIVATE_EXAMPLES = [
    *CARD_NUMBERS,
    *PHONE_NUMBERS,
    *NETWORK_ADDRESSES,
    *IDENTITY_NUMBERS,
    *KEYS,
    *DOMAINS,
    *OBFUSCATED_EXAMPLES,
]

NON_PRIVATE_EXAMPLES = parse_examples("""
    $19.99 | 1,299.00 | €1.299,00 | 1 299 000 ₽ | $123456789 | 123 456 789 € | 1,234,567,890
    1.000.000.000 | 100 000 000 | 12 345 678 | 1000000000 | 19.99 24.99 29.99 | $100k-$200k
    2999-3499 | 500-1000 | +10000000 | 3.14159265358979 | 0.000012345678 | 2147483647 | 1234567
    2024 | 1939-1945 | 2019 2020 2021 2022 | 1998 2004 2011 | 2023/2024 | 1914–1918
    2024-01-15 | 15.01.2024 | 01/15/2024 | 15-01-24 | 20240115 | 15 01 2024 | 04/29 | 2024. 01. 15.
    2024-01-15 10:30:45 | 2024-01-15T10:30:45.123456+00:00 | 01.02.2024 - 05.02.2024 | 9.am
    10:30 | 09:00-17:30 | 0900-1700 | 01:02:03:04 | 1h30m15s | 10.30-11.45 | 08.30 - 09.15
    1.20.4 | v1.2.3.4 | version 1.2.3.4 | 10.0.19045.3803 | 120.0.6099.109 | 2.6.15-27-386
    535.104.05 | 3.12.0rc1 | 1.0.0-beta.2 | 2.6.8.1-4-386 | 5.4-0ubuntu1 | CVE-2021-44228
    1920x1080 | 2560x1440@144hz | 1080p@60fps | 512GB | 123456789 bytes | 1920*1080 | 1024 768
    128 256 512 1024 | 128gb 256gb 512gb | 1 2 3 4 5 6 7 8 9 10 | 10 20 30 40 | 4 8 15 16 23 42
    RTX 3060 3070 3080 | i7-12700K | x86_64 | 0x80070005 | #1a2b3c | 2d6+1d4+3 | 25-23 21-25 15-13
    main.py | README.md | readme.md | install.sh | node.js | lib.rs | my_backup.zip | Main.java
    libc.so | libc.so.6 | IMG_0042.mov | script.pl | src/parser.cc | Makefile.am | id_rsa.pub
    archive.tar.gz | IMG_20240115_103045.jpg | report-2024-01-15.pdf | mp3tag2wav.exe | .net
    1705312345.png | DSC01234567.jpg | model.pt | run.pl | ASP.NET | 2023-24 2024-25
    3.4-0ubuntu1.17.10.1 | Scanner(System.in); | data.weather[0] | magnet: | Player22!!!
    user.name | array.map | rows.map(x) | wait...so | done.It | e.g. | U.S. | M.Sc | awww...
    std::vector | Windows11 | @someone1234 | well-known-fact | very-very-good | COVID-19 | R&B
    <@123456789012345678> | <:a1b2c3d4:123456789012345678> | <t:1712345678:R> | :c4t_j4m_2:
    <@123456789012345678> <#223456789012345678> | my password is wrong | call me in 2024
    12/24-12/26 | 120x60x75cm | 976767872 blocks | kernel 2.6.15.6 | 195.36.24-0ubuntu1~10.04
    KB5034441 | server.properties | requirements.in | ~/.config/apps.menu | game-2.56.x86.run
    thisUser.id | m.group(1) | gr33n7007h: | libv4l-0 | getHTML5Player | sPoNgEbOb
    :// | name='rating$i' | @someone28111992 | Rev 2.3.1.31
    ./zqxv.sh | src/zqxv.py | ~/files/zqxv.zip | zqxv-1.2.zip | 256 512 1024 | 100 250 500 750
""")


@pytest.mark.parametrize("secret", PRIVATE_EXAMPLES)
def test_tokenize_message_removes_private_data(secret):
    assert join_tokens(tokenize_message(f"before {secret} after")).split() == ["before", "after"]


@pytest.mark.parametrize("text", NON_PRIVATE_EXAMPLES)
def test_tokenize_message_preserves_non_private_text(text):
    assert (
        join_tokens(tokenize_message(f"before {text} after")).split()
        == f"before {text} after".split()
    )


@pytest.mark.parametrize("secret", PRIVATE_EXAMPLES)
def test_find_private_tokens_detects_pretokenized_data(secret):
    tokens = ["", "before", *secret.split(), "after", ""]
    assert find_private_tokens(tokens) == set(range(2, len(tokens) - 2))
    assert not are_valid_tokens(tokens, join_tokens(tokens))


@pytest.mark.parametrize("format_name", ["E164", "INTERNATIONAL", "NATIONAL"])
def test_tokenize_message_removes_phone_numbers_of_every_region(format_name):
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        for number_type in (PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE):
            if number := phonenumbers.example_number_for_type(region, number_type):
                text = phonenumbers.format_number(number, getattr(PhoneNumberFormat, format_name))
                assert (
                    join_tokens(tokenize_message(f"my phone is {text} ok")) == "my phone is ok"
                ), region
                if format_name != "NATIONAL":
                    assert join_tokens(tokenize_message(f"try {text} ok")) == "try ok", region


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("card 4111 1111 1111 1111 exp 04/29 cvv 123 ok", "card exp cvv ok"),
        ("exp 04/2029, card 4111111111111111, code 123", "exp card code"),
        ("pay\n4111\n1111\n1111\n1111\nnow", "pay\nnow"),
        ("on 2024-01-15 0151 2345678 rang at 10:30", "on 2024-01-15 rang at 10:30"),
        ("send $20 to DE89 3704 0044 0532 0130 00 now", "send $20 to now"),
        ("BE68 5390 0754 7034 then some more", "then some more"),
        ("my password is hunter2 ok", "my password is ok"),
        ("my password is red#fox ok", "my password is ok"),
        ("the PIN: 4821 ok", "the PIN: ok"),
        ("see twitch/zqxv.tv or //zqxv.net or /zqxv.es", "see twitch/ or // or /"),
        ("see get/freenitro.zip now", "see get/ now"),
        ("415 555 zqxv.net 0132 ok", "ok"),
        ("これを見てzqxv.net", "これを見て"),
    ],
)
def test_tokenize_message_removes_only_private_span(text, expected):
    assert join_tokens(tokenize_message(text)) == expected


def test_tokenize_message_removes_phone_number_in_unspaced_text():
    output_text = join_tokens(tokenize_message("私の電話番号は090-1234-5678です。よろしく"))
    assert "よろしく" in output_text
    assert not any(map(str.isdigit, output_text))


@pytest.mark.parametrize(
    ("tokens", "expected_indexes"),
    [
        ([], set()),
        (["", "nothing", "to", "see.", ""], set()),
        (["join", "discord.gg/abcdef", "now"], {1}),
        (["see", "zqxv", NO_SPACE_MARKER + ".", NO_SPACE_MARKER + "net", "now"], {1, 2, 3}),
        (["", "4111", "1111", "", "1111", "1111.", "", "bye", ""], {1, 2, 4, 5}),
        (["<@123456789012345678>", NO_SPACE_MARKER + "4155550132"], {1}),
        (["a1b2c3d4e5f6a7b8c9d0e1f2"], {0}),
    ],
)
def test_find_private_tokens_returns_token_indexes(tokens, expected_indexes):
    assert find_private_tokens(tokens) == expected_indexes
