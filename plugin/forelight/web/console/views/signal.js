// The charts of a service's receivers.

import { forecastText, marginChart } from "../chart.js";
import { h } from "../dom.js";
import { decibels } from "../format.js";
import { waiting } from "../parts.js";
import { detail } from "../state.js";

const STEADY_DB = 0.5;

export function receivers(service) {
  const signal = detail("signal", { service });
  return signal.value ? h("div.receivers", signal.value.map(receiver)) : waiting(signal);
}

function receiver({ evidence: known, reading, standby, alarmed }) {
  // On a level signal the far tail of the forecast is noise, and would teach people to ignore the chart.
  const isSteady = !alarmed && known.usual_margin_db - known.margin_db < STEADY_DB;
  const evidence = isSteady ? { ...known, ttf_s: null } : known;
  const lit = evidence.dark || !reading ? {} : reading;
  const measures = [
    lit.osnr_db != null && `OSNR ${decibels(lit.osnr_db)}`,
    lit.pre_fec_ber != null && `BER ${lit.pre_fec_ber.toExponential(1)}`,
    lit.rx_power_dbm != null && decibels(lit.rx_power_dbm, "dBm"),
  ];
  return h(
    "figure",
    { key: evidence.subject },
    h(
      "figcaption",
      h("strong", evidence.dark ? "Dark" : decibels(evidence.margin_db)),
      h("span", standby && "Standby. ", forecastText(evidence)),
      h("span.dim", [evidence.subject, ...measures].filter(Boolean).join(" · ")),
    ),
    marginChart("receiver", evidence),
  );
}
