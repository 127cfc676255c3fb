"""The page's style sheet, and the colours that its drawings share."""

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")  # safe for colour-blind readers

STYLE_SHEET = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 1120px; margin: 2em auto;
       padding: 0 1em }
h2 { margin: 1.8em 0 0; border-bottom: 1px solid #d8dde5 }
p, li, figcaption { color: #4a5466; overflow-wrap: anywhere }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .7em; text-align: right; border-bottom: 1px solid #e8ebf0 }
th:first-child, .errors td:last-child { text-align: left }
.headline td { font-size: 1.4em }
.headline th:first-child { text-align: right }
.matrix td { text-align: center; min-width: 2em; padding: .25em .4em }
.matrix th span { writing-mode: vertical-rl; rotate: 180deg }
.matrix tr:first-child th { text-align: center; vertical-align: bottom }
progress { width: 12em; accent-color: #d55e00 }
.gallery { display: grid; gap: 1em; grid-template-columns: repeat(auto-fill, minmax(min(var(--width), 100%), 1fr)) }
.small { --width: 200px } .medium { --width: 330px } .wide { --width: 500px }
figure { margin: 0 }
figcaption { font-size: .87em }
figcaption span { margin-right: .8em; display: inline-block }
svg { display: block; width: 100% }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 4px }
.chart text { font-size: 11px; fill: #4a5466 }
.chart line { stroke: #e3e7ed }
.chart polyline { fill: none; stroke-width: 1.7; stroke-linejoin: round }
.picture { background: #39404d; max-height: 420px }
.picture rect { fill: none; stroke-width: 1.5; vector-effect: non-scaling-stroke }
.picture text { stroke: #000; stroke-width: .2em; paint-order: stroke }
"""
