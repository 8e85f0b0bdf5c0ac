// Signing in: with a password, with a token from an outside Keystone, or not at all.

import { ApiError, get, keepSession, send, session } from "./api.js";
import { h, patch } from "./dom.js";
import { presentContact } from "./frame.js";

const TOKENS = "/identity/v3/auth/tokens?nocatalog";
const DOMAIN = { id: "default" };

/** Resolves once there is a session. `why` says what became of the last one. */
export async function signIn(main, why) {
  const { method } = await get("/ui/login");
  presentContact("live");
  if (method === "none") return begin({ method, label: "Authentication is off" });
  const form = method === "token" ? tokenForm(why) : passwordForm(why);
  main.replaceChildren(form);
  form.querySelector("input").focus();
  return new Promise((resolve) => {
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      const given = Object.fromEntries(new FormData(form));
      try {
        await begin({ method, ...(method === "token" ? byToken(given) : await byPassword(given)) });
        resolve();
      } catch (error) {
        patch(form.querySelector("[role=alert]"), error.message);
      }
    });
  });
}

export function signOut() {
  const { method, token } = session;
  keepSession(null);
  if (method !== "password") return; // a pasted token may be in use elsewhere
  // If Kaon is away, the token is forgotten all the same, and expires within the hour.
  send("DELETE", TOKENS, { token, headers: { "X-Subject-Token": token } }).catch(() => {});
}

async function begin(login) {
  const { caller } = (await send("GET", "/v2.0/kaon/caller", { token: login.token })).content;
  if (!caller.project_id) throw new ApiError(401, "The token is not scoped to a project.");
  keepSession({ ...login, caller });
}

function byToken({ token }) {
  if (!/^[!-~]+$/.test(token.trim())) throw new ApiError(401, "That is not a token.");
  return { token: token.trim(), label: "Signed in by token" };
}

async function byPassword({ user, password, project }) {
  const proof = { user: { name: user.trim(), password, domain: DOMAIN } };
  const scope = project.trim() ? { project: { name: project.trim(), domain: DOMAIN } } : undefined;
  let issued = await issue({ methods: ["password"], password: proof }, scope);
  if (!issued.project) issued = await enterFirstProject(issued.token);
  const projectName = issued.project.name;
  return {
    token: issued.token,
    projectName,
    label: `${issued.user.name} (project: ${projectName})`,
  };
}

async function enterFirstProject(token) {
  const [first] = (await send("GET", "/identity/v3/auth/projects", { token })).content.projects;
  if (!first) throw new ApiError(401, "This user has no role on any project. Ask an admin.");
  return issue({ methods: ["token"], token: { id: token } }, { project: { id: first.id } });
}

async function issue(identity, scope) {
  const { content, headers } = await send("POST", TOKENS, { body: { auth: { identity, scope } } });
  return { ...content.token, token: headers.get("X-Subject-Token") };
}

function passwordForm(why) {
  return form(
    why,
    [
      field("User", { name: "user", autocomplete: "username", required: true }),
      field("Password", {
        name: "password",
        type: "password",
        autocomplete: "current-password",
        required: true,
      }),
      field("Project", { name: "project", placeholder: "Your default project" }),
    ],
    "The admin's password is OS_PASSWORD in ",
    h("code", null, "openrc"),
    ", in Kaon's state directory.",
  );
}

function tokenForm(why) {
  return form(
    why,
    field("Token", { name: "token", type: "password", autocomplete: "off", required: true }),
    "This cloud has a Keystone of its own. Get a token from it with ",
    h("code", null, "openstack token issue -f value -c id"),
  );
}

function form(why, fields, ...hint) {
  return h(
    "form",
    { class: "card login" },
    h("h1", null, "Sign in"),
    why && h("p", null, why),
    fields,
    h("p", { role: "alert", class: "bad" }),
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "quiet" }, hint),
  );
}

function field(label, attributes) {
  return h("label", null, label, h("input", { autocapitalize: "none", ...attributes }));
}
