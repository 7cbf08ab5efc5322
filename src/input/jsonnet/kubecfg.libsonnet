// The built-in library, with kubecfg's names and parameters. docs/jsonnet.md describes each function.

local isK8sObject(o) = std.isObject(o) && std.objectHas(o, 'apiVersion') && std.objectHas(o, 'kind');

// What a part of a nested collection is, for the two functions that walk one.
local role(part) =
  if isK8sObject(part) then
    (if [part.apiVersion, part.kind] == ['v1', 'List'] then 'list' else 'resource')
  else if std.member(['object', 'array', 'null'], std.type(part)) then
    std.type(part)
  else
    error 'expected a Kubernetes object, or a map or array of them, found ' + std.type(part);

local deepMap(func, o) = {
  resource: func(o),
  list: o { items: std.map(function(item) deepMap(func, item), super.items) },
  object: std.mapWithKey(function(_, part) deepMap(func, part), o),
  array: std.map(function(part) deepMap(func, part), o),
  'null': null,
}[role(o)];

local resources(o) = {
  resource: [o],
  list: resources(o.items),
  object: resources(std.objectValues(o)),
  array: std.flatMap(resources, o),
  'null': [],
}[role(o)];

local toOverlay(v) =
  if std.isObject(v) then
    local nested = [key for key in std.objectFields(v) if std.isObject(v[key])];
    { [key]: v[key] for key in std.setDiff(std.objectFields(v), nested) }
    + { [key]+: toOverlay(v[key]) for key in nested }
  else
    v;

// `[value]` if the dotted path leads to one, else `[]`.
local lookUp(obj, path, includeHidden) =
  local step(found, key) = [it[key] for it in found if std.isObject(it) && std.objectHasEx(it, key, includeHidden)];
  std.foldl(step, std.split(path, '.'), [obj]);

// An overlay that puts `o` under the keys of `path`, then its name.
local filed(o, path) = std.foldr(
  function(key, inner) { [key]+: inner },
  path,
  {
    assert !(o.metadata.name in super) : 'two objects are filed as ' + std.join('/', path + [o.metadata.name]),
    [o.metadata.name]: o,
  },
);
local gvk(o) = '%s.%s' % [o.apiVersion, o.kind];

{
  parseJson:: std.native('parseJson'),
  parseYaml:: std.native('parseYaml'),
  manifestJson(value, indent=4):: std.native('manifestJson')(value, indent),
  manifestYaml:: std.native('manifestYaml'),
  escapeStringRegex:: std.native('escapeStringRegex'),
  regexMatch:: std.native('regexMatch'),
  regexSubst:: std.native('regexSubst'),
  resolveImage:: std.native('resolveImage'),
  parseHelmChart:: std.native('parseHelmChart'),
  validateJSONSchema:: std.native('validateJSONSchema'),

  isK8sObject:: isK8sObject,
  deepMap:: deepMap,
  fold(func, o, init):: std.foldl(func, resources(o), init),
  toOverlay:: toOverlay,

  getPath(obj, path, default=null, inc_hidden=true):: (lookUp(obj, path, inc_hidden) + [default])[0],
  objectHasPath(obj, path, inc_hidden=false):: std.length(lookUp(obj, path, inc_hidden)) > 0,
  objectHasPathAll(obj, path):: std.length(lookUp(obj, path, true)) > 0,

  layouts:: {
    gvkName(accum, o):: accum + filed(o, [gvk(o)]),
    gvkNsName(accum, o):: accum + filed(o, [gvk(o), std.get(o.metadata, 'namespace', '_')]),
  },
}
