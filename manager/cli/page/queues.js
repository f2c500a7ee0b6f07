// Cohorts, ClusterQueues and LocalQueues as one tree.
import {gauge, gpusFirst, isGpu, listed, quantity, shown} from './amounts.js';
import {element, paragraph, stateOf} from './dom.js';

// Where there are GPUs, the other resources are shown only once they are nearly used up.
function gaugesOf(quota, mayBorrow) {
  const severalFlavors = new Set(quota.map(row => row.flavor)).size > 1;
  const hasGpus = quota.some(row => isGpu(row.resource));
  const matters = row => !hasGpus || isGpu(row.resource) || quantity(row.used) > 0.8 * quantity(row.nominal);
  return element('div', 'gauges', ...quota.filter(matters).sort((a, b) => gpusFirst(a.resource, b.resource))
    .flatMap(({flavor, resource, ...row}) => {
      const [used, nominal] = [quantity(row.used), quantity(row.nominal)];
      const borrowed = Math.max(0, used - nominal);
      const beyond = borrowed ? `, ${shown(resource, borrowed)} ${mayBorrow ? 'borrowed' : 'too many'}` : '';
      return gauge(severalFlavors ? `${resource} in ${flavor}` : resource, {used: used - borrowed, borrowed}, nominal,
        `${shown(resource, used)} of ${shown(resource, nominal)} used${beyond}`);
    }));
}

const head = (kind, name, ...rest) =>
  element('div', 'head', element('span', 'quiet', kind), element('strong', '', name), ...rest);

function localQueueItem(queue) {
  const name = `${queue.metadata.namespace}/${queue.metadata.name}`;
  const own = {};
  queue.quota.forEach(row => { own[row.resource] = (own[row.resource] ?? 0) + quantity(row.usedHere); });
  const uses = listed(own, resource => own[resource] > 0);
  const facts = [`${queue.admitted} admitted`, `${queue.pending} pending`, uses && `uses ${uses}`].filter(Boolean);
  return element('li', {'data-key': name},
    head('LocalQueue', name, queue.state !== 'Active' && stateOf(queue.state), element('span', '', facts.join(' · '))),
    paragraph('problem', queue.reason));
}

// What the LocalQueues tell of their ClusterQueues and cohorts, for a user who may read no more than that.
function branchesBehind(queues) {
  return queues.flatMap(queue => [{clusterQueue: queue.clusterQueue, parent: queue.cohort, quota: queue.quota},
                                  ...queue.cohort ? [{cohort: queue.cohort, quota: []}] : []]);
}

const keyOf = branch => branch.cohort ? `cohort ${branch.cohort}` : `queue ${branch.clusterQueue}`;

export function queueTree(queues, quotas) {
  const branches = new Map([...branchesBehind(queues), ...quotas].map(branch => [keyOf(branch), branch]));
  const children = new Map();
  const adopt = (parent, child) => (children.get(parent) ?? children.set(parent, []).get(parent)).push(child);
  [...branches.keys()].sort().forEach(key => {
    const parent = branches.get(key).parent;
    adopt(parent && branches.has(`cohort ${parent}`) ? `cohort ${parent}` : 'root', branches.get(key));
  });
  queues.forEach(queue => adopt(`queue ${queue.clusterQueue}`, queue));
  const branchItem = branch => element('li', {'data-key': keyOf(branch)},
    element('div', 'branch', head(branch.cohort ? 'Cohort' : 'ClusterQueue', branch.cohort ?? branch.clusterQueue),
      gaugesOf(branch.quota, branch.parent)),
    listOf(keyOf(branch)));
  const listOf = key => children.has(key) &&
    element('ul', '', ...children.get(key).map(key.startsWith('queue ') ? localQueueItem : branchItem));
  return listOf('root') || paragraph('quiet', 'No queues.');
}
