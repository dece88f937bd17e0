// The charts of a service's receivers.

import { forecastText, marginChart } from "../chart.js";
import { h } from "../dom.js";
import { decibels, duration } from "../format.js";
import { badge, empty, waiting } from "../parts.js";
import { detail, state } from "../state.js";

const STEADY_DB = 0.5;
const AGE_SHOWN_FROM_S = 5;

export function receivers(service) {
  const signal = detail("signal", { service });
  if (!signal.value) return waiting(signal);
  return signal.value.length ? h("div.receivers", signal.value.map(receiver)) : empty("No margin is known for it.");
}

function receiver({ evidence: known, reading, standby, alarmed }) {
  // On a level signal the far tail of the forecast is noise, and would teach people to ignore the chart.
  const isSteady = !alarmed && known.usual_margin_db - known.margin_db < STEADY_DB;
  const age_s = known.history.length ? Math.max(state.live.time_s - known.time_s, 0) : 0;
  // The loop withholds a reading that is too old to count, and then nothing may be said of the present.
  const evidence = isSteady || !reading ? { ...known, ttf_s: null } : known;
  const lit = evidence.dark || !reading ? {} : reading;
  const measures = [
    lit.osnr_db != null && `OSNR ${decibels(lit.osnr_db)}`,
    lit.pre_fec_ber != null && `BER ${lit.pre_fec_ber.toExponential(1)}`,
    lit.rx_power_dbm != null && decibels(lit.rx_power_dbm, "dBm"),
    reading && age_s >= AGE_SHOWN_FROM_S * state.live.speed && `${duration(age_s)} ago`,
  ];
  return h(
    "figure",
    { key: evidence.subject },
    h(
      "figcaption",
      reading
        ? [h("strong", evidence.dark ? "Dark" : decibels(evidence.margin_db)), h("span", forecastText(evidence, age_s))]
        : badge("warning", known.history.length ? `No reading for ${duration(age_s)}` : "No reading yet"),
      h(
        "div.measures",
        [standby && "Standby", evidence.subject, ...measures].map((text) => text && h("span", text)),
      ),
    ),
    marginChart("receiver", evidence, "now", age_s),
  );
}
