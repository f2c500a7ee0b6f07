// Quantities and times as people read them, and the gauges that show them.
import {element} from './dom.js';

const SUFFIXES = {n: 1e-9, u: 1e-6, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18,
                  Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50, Ei: 2 ** 60};

export function quantity(text = 0) {
  const [, number, suffix] = /^(.*?)([a-zA-Z]*)$/.exec(String(text));
  return Number(number) * (SUFFIXES[suffix] ?? 1);
}

export const isGpu = name =>
  /\/gpu$|^nvidia\.com\/mig-|^gpu\.intel\.com\/(i915|xe)$|^deviceclass\.resource\.kubernetes\.io\/gpu\./.test(name);
export const isBytes = name => /^memory$|^hugepages-|storage$/.test(name);
export const gpusFirst = (a, b) => isGpu(b) - isGpu(a) || a.localeCompare(b);

// Rounded down to a tenth, as kubectl davit does.
export function shown(resource, value) {
  const unit = isBytes(resource) && ['Pi', 'Ti', 'Gi', 'Mi', 'Ki'].find(each => value >= SUFFIXES[each]);
  return Math.floor(value / (SUFFIXES[unit] ?? 1) * 10 + 1e-6) / 10 + (unit || '');
}

export const listed = (resources = {}, keep = () => true) => Object.keys(resources).filter(keep).sort(gpusFirst)
  .map(name => `${shown(name, quantity(resources[name]))} ${name}`).join(', ');

export function duration(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'm']].find(([each]) => seconds >= 2 * each) ?? [1, 's'];
  return Math.max(0, Math.floor(seconds / size)) + unit;
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

// `shares` are amounts by class name. What they leave of the total stays empty.
export function bar(shares, total, attributes = {}) {
  const whole = Math.max(total, Object.values(shares).reduce((sum, each) => sum + each, 0));
  return element('div', {class: 'bar', ...attributes}, ...Object.entries(shares).filter(([, amount]) => amount > 0)
    .map(([name, amount]) => element('div', {class: name, style: `width: ${100 * amount / whole}%`})));
}

// One row of an element of the class "gauges".
export const gauge = (label, shares, total, words) =>
  [element('span', 'quiet', label), bar(shares, total), element('span', '', words)];
