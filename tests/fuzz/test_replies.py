"""The reader that cuts numbers out of a reply and keeps its layout must agree with a plain parse."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from forelight.errors import DeviceError
from forelight.netconf import openconfig_pm, openroadm_pm
from forelight.netconf.readings import PmReader
from forelight.netconf.replies import read_data
from forelight.netconf.xml import AMPLIFIER
from netconf.scripted import OPENROADM, device, entry, pm

TEXTS = st.one_of(
    st.integers(-99, 99).map(str),
    st.sampled_from(["+2.50", "1e-3", " 22 ", "<![CDATA[24]]>", "&#50;5", "2<!-- x -->1", "<!-- x -->3", "", "N/A"]),
    st.sampled_from(["<![CDATA[<Value>7</]]>", "4<?note?>2", "<?note Value>5</?>6", "\ue0000", "&#xe000;0", "8<b/>"]),
)
NAMES = st.sampled_from(["och", "otu", "1", "2", "a&amp;b", "é", "o<?note?>ch"])
PMS = st.builds(
    pm,
    st.sampled_from(["opticalSignalNoiseRatio", "opticalPowerInput", "preFECCorrectedErrors", "other"]),
    TEXTS,
    st.sampled_from(["notApplicable", "15min"]),
    validity=st.sampled_from(["partial", "suspect"]),
)
TIMES = st.sampled_from(["2026-01-01T00:00:00Z", "2026-01-01T00:00:01+01:00", "", "soon"])
BETWEEN = st.sampled_from(
    [
        "<current-pm-entry/>",
        "\n",
        "<other><pmParameterValue>9</pmParameterValue></other>",
        "<!-- </current-pm-entry> -->",
    ]
)
ENTRY = st.builds(lambda name, pms, time: entry(name, *pms, time=time), NAMES, st.lists(PMS, max_size=3), TIMES)
ENTRIES = st.one_of(
    ENTRY,
    ENTRY.map(lambda text: text.replace("<current-pm-entry>", '<current-pm-entry a="1">')),
    ENTRY.map(lambda text: f'</current-pm-list><current-pm-list xmlns="other">{text}'),
    ENTRY.map(lambda text: f"<other>{text}</other>"),
    BETWEEN,
)
AMPLIFIERS = st.builds(
    "<amplifier><name{}>{}</name><state><input-power-total><instant>{}</instant></input-power-total></state>"
    "</amplifier>".format,
    st.sampled_from(["", ' a="1"', " "]),
    NAMES,
    TEXTS,
)


@st.composite
def changing(draw, parts):
    """Lists that share parts, in another order and with other digits, as one device's replies do."""
    pool = draw(st.lists(parts, min_size=1, max_size=4))
    lists = draw(st.lists(st.lists(st.sampled_from(pool), max_size=4), min_size=1, max_size=4))
    return [text for chosen in map("".join, lists) for text in (chosen, chosen.replace(">1", ">7").replace(">-", ">"))]


def spelt_out(gauges, texts):
    # What looks like a leaf inside CDATA is cut too. It is no number either way.
    texts = [b"markup" if b"<" in text else text for text in texts]
    places = ("value_at", "retrieved_at", "started_at")
    return [
        gauge._replace(**{place: texts[at] for place in places if (at := getattr(gauge, place)) is not None})
        for gauge in gauges
    ]


def plainly(dialect, message):
    texts = []

    def position(text):
        texts.append(text.encode())
        return len(texts) - 1

    return spelt_out(list(dialect.gauges(read_data("xpdr", "get", message), {}, position)), texts)


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except DeviceError as error:
        return type(error)


def compare(dialect, capability, contents):
    session = SimpleNamespace(device=device(), capabilities=(capability,), poll_feed=lambda _: None)
    reader = PmReader(session)

    def quickly(message):
        session.get_raw = lambda _: SimpleNamespace(message=message, sent_s=0)
        poll = reader.poll()
        return spelt_out(poll.layout.gauges, poll.texts)

    for content in contents:
        message = f"<rpc-reply><data>{content}</data></rpc-reply>".encode()
        assert outcome(quickly, message) == outcome(plainly, dialect, message)


@given(changing(ENTRIES))
def test_openroadm(bodies):
    compare(openroadm_pm.DIALECT, OPENROADM, [f"<current-pm-list>{body}</current-pm-list>" for body in bodies])


@given(changing(AMPLIFIERS))
def test_openconfig(bodies):
    contents = [f"<optical-amplifier><amplifiers>{body}</amplifiers></optical-amplifier>" for body in bodies]
    compare(openconfig_pm.DIALECT, AMPLIFIER, contents)
