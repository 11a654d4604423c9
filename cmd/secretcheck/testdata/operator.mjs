// An operator that keeps a Secret with a user name and a password for each Account.
// With --bug, it takes any failed read for a Secret that does not exist.
import { randomBytes } from "node:crypto";
import { createRequire } from "node:module";

// Only require looks in NODE_PATH.
const k8s = await import(createRequire(import.meta.url).resolve("@kubernetes/client-node"));
const bug = process.argv.includes("--bug");

const config = new k8s.KubeConfig();
config.loadFromDefault();
const core = config.makeApiClient(k8s.CoreV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);
const accounts = { group: "example.com", version: "v1", plural: "accounts" };
const encode = (text) => Buffer.from(text).toString("base64");

async function unlessMissing(read, missing = (error) => error.code === 404) {
  try {
    return await read;
  } catch (error) {
    if (missing(error)) return undefined;
    throw error;
  }
}

async function reconcile(namespace, accountName) {
  const account = await unlessMissing(custom.getNamespacedCustomObject({ ...accounts, namespace, name: accountName }));
  if (!account || account.metadata.deletionTimestamp) return;
  const name = `${accountName}-login`;
  const stored = await unlessMissing(core.readNamespacedSecret({ namespace, name }), bug ? () => true : undefined);
  const body = stored ?? { metadata: { namespace, name } };
  const before = JSON.stringify(body);

  const owners = body.metadata.ownerReferences ?? [];
  const controller = owners.find((owner) => owner.controller);
  if (controller && controller.uid !== account.metadata.uid) throw new Error(`${name} has another owner`);
  if (!controller) {
    const { apiVersion, kind, metadata } = account;
    body.metadata.ownerReferences = [...owners, { apiVersion, kind, name: accountName, uid: metadata.uid, controller: true }];
  }
  body.data ??= {};
  body.data.username = encode(account.spec.user);
  body.data.password ??= encode(randomBytes(18).toString("hex"));

  if (stored) {
    if (JSON.stringify(body) !== before) await core.replaceNamespacedSecret({ namespace, name, body });
    return;
  }
  try {
    await core.createNamespacedSecret({ namespace, body });
  } catch (error) {
    if (error.code !== 409) throw error;
    const other = await core.readNamespacedSecret({ namespace, name });
    if (!bug || other.metadata.ownerReferences?.[0].uid !== account.metadata.uid) throw error;
    await core.replaceNamespacedSecret({ namespace, name, body: { ...other, data: { ...other.data, ...body.data } } });
  }
}

let queue = Promise.resolve();
function enqueue(namespace, name, delay = 20) {
  queue = queue.then(() => reconcile(namespace, name)).catch((error) => {
    console.error(`ERROR reconciling ${namespace}/${name}: ${error.code ?? error.message}`);
    setTimeout(enqueue, delay, namespace, name, 2 * delay);
  });
}

async function watch(path, list, handle) {
  const informer = k8s.makeInformer(config, path, list);
  for (const event of ["add", "update", "delete"]) informer.on(event, (object) => handle(object.metadata));
  informer.on("error", () => setTimeout(() => informer.start(), 100));
  await informer.start();
}

await watch("/apis/example.com/v1/accounts", () => custom.listCustomObjectForAllNamespaces(accounts), ({ namespace, name }) => enqueue(namespace, name));
await watch("/api/v1/secrets", () => core.listSecretForAllNamespaces(), ({ namespace, name }) => {
  if (name.endsWith("-login")) enqueue(namespace, name.slice(0, -"-login".length));
});
