"""The checks of module 11. `make accuracy` measures the margin of the one tolerance."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, AnyStr

from grader.module import Diagnosis, Exercise, Module, Trial

EXACT = 0  # text
SECONDS = 1e-6  # a float64 holds a time of day since 1970 to 2.4e-7 s

module = Module(
    "Streaming text",
    files={"numpy": "streaming.py"},
    provides={"text_stream": "TextStream", "latencies": "latencies"},
    exercises=[
        Exercise("Utf8Decoder()", methods=["feed(data) -> text: str", "flush() -> text: str"]),
        Exercise(
            "StopMatcher(stops)",
            methods=["feed(text) -> sent: str, stop: str | None", "flush() -> sent: str"],
        ),
        Exercise(
            "TextStream(stops, max_tokens)",
            methods=[
                "push(token) -> sent: str, reason: str | None",
                "completion_tokens() -> count: int",
            ],
        ),
        Exercise("latencies(arrival, times, counts) -> ttft: float | None, tpot: float | None"),
    ],
)
decoding = module.task("11.1", "Bytes to text")
stopping = module.task("11.2", "Stop strings")
answering = module.task("11.3", "One answer")
timing = module.task("11.4", "Latency")
PARTS = ["Utf8Decoder", "StopMatcher"]


def cut[AnyStr: (bytes, str)](whole: AnyStr, places: Sequence[int]) -> list[AnyStr]:
    return [whole[a:b] for a, b in itertools.pairwise([0, *places, len(whole)])]


def every_cutting[AnyStr: (bytes, str)](whole: AnyStr) -> Iterator[list[AnyStr]]:
    for count in range(len(whole)):
        for places in itertools.combinations(range(1, len(whole)), count):
            yield cut(whole, places)


def random_cutting[AnyStr: (bytes, str)](t: Trial, whole: AnyStr, cuts: int) -> list[AnyStr]:
    """Some pieces may be empty."""
    return cut(whole, sorted(t.integers(0, len(whole), cuts).tolist()))


STATE_SHARED = Diagnosis(
    "state-shared",
    "The same calls give another result once a second object is in use. Whatever is made outside "
    "__init__, or as a default argument, is shared by all objects. See section 11.4.",
)


def shares_nothing(t: Trial, new: Callable[[], Any], *pieces: str | bytes) -> None:
    """`new` makes an object, and returns the method that feeds it. The last piece is another's."""
    first, second, other = pieces
    feed = new()
    feed(first)
    alone = feed(second)
    feed = new()
    feed(first)
    new()(other)
    among_others = feed(second)
    seen = f"it gave {alone!r:.40} alone, but {among_others!r:.40} with another object in between"
    t.require(among_others == alone, seen, STATE_SHARED)


def decodes(t: Trial, pieces: Sequence[bytes], decoder: Any = None) -> Any:
    decoder = decoder or t.new("Utf8Decoder")
    for piece in pieces:
        t.matches_oracle(decoder.feed, piece, atol=EXACT)
    return decoder


@decoding.check(points=3)
def decoder_whole_characters(t: Trial) -> None:
    """whole characters"""
    texts = ["\ufeffa", " Hi\r\n", "", "é", "語", "🙂", "\ufffd", "x\0\x7f"]
    t.matches_oracle(decodes(t, [text.encode() for text in texts]).flush, atol=EXACT)


@decoding.check(points=7)
def decoder_cut_characters(t: Trial) -> None:
    """a character, cut any way"""
    decoder = t.new("Utf8Decoder")
    for character in "é€🙂":
        for pieces in every_cutting(character.encode()):
            decodes(t, pieces, decoder)
    # The first and the last character of each length.
    edges = "\x80\u07ff\u0800\uffff\U00010000\U0010ffff".encode()
    decodes(t, [bytes([byte]) for byte in edges])


@decoding.check(points=5)
def decoder_cut_text(t: Trial) -> None:
    """text around a cut"""
    decodes(
        t, [b"a\xc3", b"", b"\xa9b\xf0\x9f\x99", b"\x82\xe2\x82", b"\xac\xef\xbf\xbd\xc3", b"\xa9"]
    )
    decodes(t, random_cutting(t, "Да, 語る🙂🚀 é€".encode(), 7))


@decoding.check(points=4)
def decoder_flush(t: Trial) -> None:
    """flush, and start anew"""
    shares_nothing(t, lambda: t.new("Utf8Decoder").feed, b"\xc3", b"\xa9", b"a")
    decoder = t.new("Utf8Decoder")
    for unfinished in (b"a\xc3", b"\xf0\x9f\x99", b"b"):
        t.matches_oracle(decodes(t, [unfinished], decoder).flush, atol=EXACT)


INVALID_WRONG = Diagnosis(
    "invalid-bytes-wrong",
    "Invalid bytes must give the same U+FFFD as decoding all the bytes at once, and take no valid "
    "character with them. See section 11.2.",
)
INVALID_STALLS = Diagnosis(
    "invalid-bytes-stall",
    "You wait for a character that can never be finished, and the text behind it waits too. See "
    "section 11.2.",
)


def replaces(t: Trial, pieces: Sequence[bytes]) -> None:
    """Invalid bytes may wait a little, so no one answer to each call is the right one."""
    decoder, data, sent, delays = t.new("Utf8Decoder"), b"", "", []
    for piece in pieces:
        data, sent = data + piece, sent + decoder.feed(piece)
        up_to_a_character = data.decode(errors="replace").rstrip("\ufffd")
        due = max(up_to_a_character, data[:-3].decode(errors="replace"), key=len)
        if len(sent) < len(due):
            delays.append(f"after {data!r} you had returned {sent!r}, but {due!r} was due")
    sent, whole = sent + decoder.flush(), data.decode(errors="replace")
    t.require(sent == whole, f"joined: yours {sent!r:.60}, expected {whole!r}", INVALID_WRONG)
    for delay in delays:
        t.require(False, delay, INVALID_STALLS)


@decoding.check(points=5)
def decoder_invalid_bytes(t: Trial) -> None:
    """invalid bytes"""
    # Valid bytes come first, so that a mistake with those is not blamed on invalid ones.
    decodes(t, [b"a\xc3", b"\xa9\xef\xbf\xbd"])
    for pieces in (
        [b"a\xffb"],
        [b"\x80", b"c"],
        [b"\xf0\x80\x80"],
        [b"\xe2\x82", b"x"],
        [b"\xf0\x9f", b"\xc3", b"\xa9"],
        [b"\xffa\xe2", b"\x82\xac"],
        [b"\x80\x80", b"\x80\x80", b"\x80"],
        [b"\xf0a", b"\xf0\xc3\xa9", b"\xe2\0", b"\xe2\x7f"],
        [b"\xc3\xa9\xa9", b"\xed\xa0", b"\x80\xc0", b"\xaf"],
        [b"\xf4\x90\x80\x80", b"\xe0\x80\x80", b"\xf0\x80\x80\x80", b"\xf8\x88\x80\x80"],
    ):
        replaces(t, pieces)


def matches(t: Trial, stops: list[str], pieces: Sequence[str]) -> None:
    matcher, text = t.new("StopMatcher", stops), ""
    for piece in pieces:
        t.matches_oracle(matcher.feed, piece, atol=EXACT)
        text += piece
        if any(stop in text for stop in stops):
            return
    t.matches_oracle(matcher.flush, atol=EXACT)


@stopping.check(points=3)
def matcher_no_stop(t: Trial) -> None:
    """no stop in the text"""
    matches(t, [], ["Hi", "", " there\n"])
    matches(t, ["END"], ["an ", "end", " ND"])
    matches(t, ["x.z", "[a]"], ["xyz a"])


@stopping.check(points=5)
def matcher_one_piece(t: Trial) -> None:
    """a stop inside one piece"""
    for pieces in (["one END two"], ["a", "END"], ["b ", "c END d END"]):
        matches(t, ["END"], pieces)
    matches(t, ["!"], ["a!b!"])
    matches(t, ["?", "\n"], ["a", "b \nc"])
    matches(t, ["(🙂"], ["é (🙂)"])


@stopping.check(points=7)
def matcher_across_pieces(t: Trial) -> None:
    """a stop, cut any way"""
    for pieces in every_cutting("xEND"):
        matches(t, ["END"], pieces)
    matches(t, ["END"], ["E", "NDy"])
    matches(t, ["!", "<|end of the turn|>"], ["a<", "", "|end of ", "the turn|", ">"])


@stopping.check(points=6)
def matcher_false_start(t: Trial) -> None:
    """held, then released"""
    matches(t, ["END"], ["aE", "N", "x", "y"])
    matches(t, ["END"], ["EN", "EN", "EaE", "b"])
    matches(t, ["ab", "xyz"], ["xy", "a", "x", "c"])
    shares_nothing(t, lambda: t.new("StopMatcher", ["END"]).feed, "E", "x", "a")
    matcher = t.new("StopMatcher", ["END"])
    t.matches_oracle(matcher.feed, "the EN", atol=EXACT)
    t.matches_oracle(matcher.flush, atol=EXACT)
    for text in ("D", "END"):
        t.matches_oracle(matcher.feed, text, atol=EXACT)


@stopping.check(points=6)
def matcher_overlapping(t: Trial) -> None:
    """a stop overlaps itself"""
    matches(t, ["aab"], ["a", "a", "a", "b"])
    matches(t, ["abac"], ["xaba", "ba", "c"])
    matches(t, ["\n\n\n"], ["a\n\n", "\n\n"])
    matches(t, ["bc", "abd"], ["xab", "c"])
    matches(t, ["bc", "abd"], ["xab", "d"])
    matches(t, ["abd", "bc"], ["xab", "d"])


@stopping.check(points=7)
def matcher_several_stops(t: Trial) -> None:
    """the first to end wins"""
    matches(t, ["two", "one"], ["a one two"])
    for pieces in (["xabc"], ["xa", "bc"], ["xab", "c"]):
        matches(t, ["abc", "b"], pieces)
    for stops in (["bc", "abc"], ["abc", "bc"], ["abcd", "ab"], ["c", "xabcd", "bc"]):
        matches(t, stops, ["xa", "bcd"])
    matches(t, [*"12345", "b"], ["abc"])


@stopping.check(points=4)
def matcher_random_texts(t: Trial) -> None:
    """random texts and stops"""
    for _ in range(5):
        *stops, text = ("".join(t.rng.choice([*"ab"], n)) for n in (5, t.integer(3, 5), 14))
        matches(t, stops, random_cutting(t, text, 5))
    t.had_no_side_effects("StopMatcher")


def streams(t: Trial, stops: list[str], limit: int, *tokens: bytes | None) -> None:
    stream = t.new("TextStream", stops, limit)
    for token in tokens:
        t.matches_oracle(stream.push, token, atol=EXACT)


@answering.check(points=4, builds_on=PARTS)
def stream_end_of_text(t: Trial) -> None:
    """to the end of text"""
    shares_nothing(t, lambda: t.new("TextStream", ["a!"], 3).push, b"a\xc3", b"\xa9", b"b")
    streams(t, [], 9, b"Hi", b"", b" \xf0\x9f", b"\x99\x82", None)
    streams(t, [], 9, None)
    streams(t, [], 2, b"a", None)


LARGE_LIMIT = Diagnosis(
    "large-limit-missed",
    "Small limits work, and this larger one does not. If you compare integers with `is`, that "
    "only happens to work up to 1,024. See section 11.4.",
)


@answering.check(points=5, builds_on=PARTS)
def stream_limit(t: Trial) -> None:
    """to the token limit"""
    streams(t, [], 3, b"one", b" two", b" three")
    streams(t, [], 1, b"a")
    streams(t, [], 2, b"a", b"\xc3")
    streams(t, ["END"], 4, b"", b"\xc3", b"\xa9E", b"x")
    stream = t.new("TextStream", [], 1025)
    _, reason = t.results(t.plan(stream.push, b"a") for _ in range(1025))[-1]
    t.require(reason == "length", f"reason: yours {reason!r:.40}, expected 'length'", LARGE_LIMIT)


@answering.check(points=5, builds_on=PARTS)
def stream_stop(t: Trial) -> None:
    """to a stop string"""
    streams(t, ["END"], 9, b"a E", b"ND b")
    streams(t, ["END"], 2, b"a E", b"ND b")
    streams(t, ["é!"], 9, b"a\xc3", b"\xa9", b"!\xc3")
    streams(t, ["\n"], 1, b"\n\xe2")
    streams(t, ["abc", "b"], 9, b"a", b"bc")


@answering.check(points=6, builds_on=PARTS)
def stream_releases(t: Trial) -> None:
    """the end releases all"""
    streams(t, ["END"], 9, b"a EN", None)
    streams(t, ["END"], 2, b"a E", b"N")
    streams(t, ["END"], 9, b"E\xe2\x82", None)
    streams(t, ["END"], 1, b"a E\xe2")
    streams(t, ["E\ufffd"], 1, b"a E\xe2")
    streams(t, ["\ufffd"], 9, b"a\xe2", None)
    streams(t, ["\ufffd!"], 1, b"a\xe2")
    streams(t, ["END", "\ufffd"], 1, b"E\xe2")
    streams(t, ["END", "\ufffd!"], 1, b"E\xe2")


@answering.check(points=4, builds_on=PARTS)
def stream_usage(t: Trial) -> None:
    """every token counts"""
    for tokens in ([], [b"one", b"", b"\xc3"], [b"a", None], [b"E", b"N", b"D"], [b"a"] * 4):
        stream = t.new("TextStream", ["END", "!", "DONE"], 4)
        for token in tokens:
            stream.push(token)
        t.matches_oracle(stream.completion_tokens, atol=EXACT)
    t.had_no_side_effects("TextStream")


def times(t: Trial, counts: list[int], arrival: float | None = None) -> None:
    arrival = float(t.integer(5, 50)) if arrival is None else arrival
    stamps = arrival + t.rng.uniform(0.02, 0.4, len(counts)).cumsum()
    t.matches_oracle("latencies", arrival, stamps.tolist(), counts, atol=SECONDS)


@timing.check(points=5)
def latency_values(t: Trial) -> None:
    """TTFT and TPOT"""
    for count in (2, 3, 9):
        times(t, [1] * count)
    times(t, [1, 1, 1], arrival=1.8e9)
    t.matches_oracle("latencies", 0.0, [0.0, 0.5, 0.75], [1, 1, 1], atol=SECONDS)
    t.matches_oracle("latencies", 1.0, [2.0, 2.0], [1, 1], atol=SECONDS)


@timing.check(points=5)
def latency_chunks(t: Trial) -> None:
    """chunks are not tokens"""
    for counts in ([1, 3, 2], [3, 1], [0, 1, 1], [1, 1, 0, 0], [0, 0, 2, 0, 4, 0], [4]):
        times(t, counts)
    t.had_no_side_effects("latencies")


@timing.check(points=4)
def latency_undefined(t: Trial) -> None:
    """one token, or none"""
    for counts in ([1], [0, 1, 0], [], [0, 0]):
        times(t, counts)
