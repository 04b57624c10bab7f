"""Draws Trestle's rate beside the best peer's, for each workload that has both."""

import sys
from html import escape

from report import Row, best_peer
from workloads import WORKLOADS

WIDTH, TOP, PAIR_HEIGHT = 720, 40, 38
BARS_AT, LONGEST_BAR, BAR_HEIGHT = 160, 380, 13

# Middle tones, which can be read on a white page and on a black one.
TRESTLE, PEER, TEXT = "#2f81f7", "#8b949e", "#747e8a"

TITLES = {"flashmq": "FlashMQ", "mosquitto": "Mosquitto", "nats": "NATS", "rabbitmq": "RabbitMQ", "activemq": "ActiveMQ"}


def short(rate: float) -> str:
    rounded = float(f"{rate:.3g}")
    for unit, suffix in ((1e6, " M"), (1e3, " k")):
        if rounded >= unit:
            return f"{rounded / unit:g}{suffix}"
    return f"{rounded:g}"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def bar(y: float, length: float, color: str, label: str, label_attributes: str = "") -> list[str]:
    return [
        f'<rect x="{BARS_AT}" y="{y}" width="{max(length, 1):.1f}" height="{BAR_HEIGHT}" rx="2" fill="{color}"/>',
        text(BARS_AT + length + 6, y + BAR_HEIGHT - 2.5, label, f'font-size="11" {label_attributes}'),
    ]


def pair(y: float, ours: Row, peer: Row) -> list[str]:
    rate, peer_rate = ours.median["msgs_per_s"], peer.median["msgs_per_s"]
    scale, middle, times = LONGEST_BAR / max(rate, peer_rate), y + BAR_HEIGHT + 5, rate / peer_rate
    return [
        text(BARS_AT - 10, middle, ours.workload, 'text-anchor="end"'),
        *bar(y, rate * scale, TRESTLE, short(rate), f'fill="{TRESTLE}"'),
        *bar(y + BAR_HEIGHT + 2, peer_rate * scale, PEER, f"{short(peer_rate)}, {TITLES.get(peer.broker, peer.broker)}"),
        text(WIDTH - 8, middle, f"{times:.{0 if times >= 10 else 1 if times >= 1 else 2}f}×",
             f'text-anchor="end" font-size="15" font-weight="600" fill="{TRESTLE if times >= 1 else TEXT}"'),
    ]


def legend() -> list[str]:
    shapes = [text(WIDTH - 8, 20, "Deliveries a second; each pair has its own scale", 'text-anchor="end" font-size="11"')]
    for x, color, label in ((BARS_AT, TRESTLE, "Trestle"), (BARS_AT + 80, PEER, "Best peer")):
        shapes += [f'<rect x="{x}" y="10" width="11" height="11" rx="2" fill="{color}"/>', text(x + 16, 20, label)]
    return shapes


def draw(rows: list[Row]) -> str:
    ours = {row.workload: row for row in rows if row.broker == "trestle" and "msgs_per_s" in row.median}
    pairs = [(ours[name], peer) for name in WORKLOADS if name in ours and (peer := best_peer(ours[name], rows))]
    if not pairs:
        sys.exit("compare: --svg needs a rate of trestle and of a peer that does the same job")
    height = TOP + PAIR_HEIGHT * len(pairs)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
        f' role="img" font-family="system-ui, sans-serif" font-size="13" fill="{TEXT}">',
        "<title>Deliveries a second: Trestle and the best peer at each workload</title>",
        *legend(),
        *(shape for i, both in enumerate(pairs) for shape in pair(TOP + PAIR_HEIGHT * i, *both)),
        "</svg>\n",
    ])
