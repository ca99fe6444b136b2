"""The throughput chart, as SVG."""

BARS = {
    "official": ("github-copilot-sdk", "#c2410c"),
    "asyncio": ("handrail on asyncio", "#0f766e"),
    "trio": ("handrail on trio", "#0f766e"),
    "floor": ("floor: read and decode only", "#9ca3af"),
}


def draw(rates):
    longest = max(rate for group in rates.values() for rate in group.values())
    parts, y = [], 8
    for title, group in rates.items():
        y += 26
        parts.append(f'<text x="16" y="{y}" font-weight="bold">{title}, events per client CPU second</text>')
        for client, (label, colour) in BARS.items():
            y += 24
            width = 420 * group[client] / longest
            parts += [
                f'<text x="210" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="220" y="{y - 13}" width="{width:.1f}" height="17" fill="{colour}"/>',
                f'<text x="{226 + width:.0f}" y="{y}">{group[client]:,.0f}</text>',
            ]
        y += 10
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {y + 8}" width="720" '
    head += 'font-family="sans-serif" font-size="13" fill="#111827">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
