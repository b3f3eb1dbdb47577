"use strict";
// Elements, numbers and ticks. Text enters the page only through `append`, which never parses it.

function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function number(value, digits = 4) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size && (size < 0.01 || size >= 1e15)) return Number(value.toPrecision(digits)).toExponential();
  return value.toLocaleString("en", { maximumSignificantDigits: digits, notation: size >= 1e4 ? "compact" : "standard" });
}

const whole = (value) => Math.round(value).toLocaleString("en");

const TIME_UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
const timeUnit = (seconds) => TIME_UNITS.find(([, size]) => seconds >= 3 * size) ?? TIME_UNITS.at(-1);

function duration(seconds) {
  const [unit, size] = timeUnit(seconds);
  return `${number(seconds / size, 3)} ${unit}`;
}

function linearTicks(low, high, count, least = 0) {
  const rough = Math.max((high - low) / count, least), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * 1.2 >= rough);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step + 0);
}

function logTicks(low, high, count) {
  if (high / low < 8) return linearTicks(low, high, count);
  const powers = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) powers.push(10 ** power);
  const ticks = powers.flatMap((power) => (high / low < 300 ? [power, 2 * power, 5 * power] : [power]));
  const inside = ticks.filter((tick) => tick >= low && tick <= high);
  return inside.filter((_, i) => i % Math.ceil(inside.length / 8) === 0);
}

