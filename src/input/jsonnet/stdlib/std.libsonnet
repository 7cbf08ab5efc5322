// Replacements for functions of jrsonnet's `std`. In jsonnet they are as lazy as go-jsonnet's, spell numbers as it
// does, and their recursion is bounded like any other. mod.rs lists their names.

local replaceAll(value, pairs) =
  std.foldl(function(text, pair) std.strReplace(text, pair[0], pair[1]), pairs, std.toString(value));

// `value`, if it has one of the `types`.
local checked(name, value, types) =
  if std.member(types, std.type(value)) then value
  else error '%s must be of type %s, not %s' % [name, std.join(' or ', types), std.type(value)];

// `[render(name, value)]` for each visible field.
local eachField(obj, render) = [render(name, obj[name]) for name in std.objectFields(obj)];

local order(a, b) = if a < b then -1 else if a > b then 1 else 0;

local extreme(arr, keyF, onEmpty, sign) =
  local better(best, item) = if order(keyF(item), keyF(best)) == sign then item else best;
  if std.length(checked('arr', arr, ['array'])) == 0 then onEmpty else std.foldl(better, arr[1:], arr[0]);

local python(v) =
  if std.isObject(v) then
    '{' + std.join(', ', eachField(v, function(name, item) python(name) + ': ' + python(item))) + '}'
  else if std.isArray(v) then
    '[' + std.join(', ', std.map(python, v)) + ']'
  else if std.isString(v) then
    std.escapeStringJson(v)
  else
    local text = std.toString(v);
    std.get({ 'true': 'True', 'false': 'False', 'null': 'None' }, text, text);

local xml(node) =
  if std.isString(node) then node else
    local childrenFrom = if std.length(node) > 1 && std.isObject(node[1]) then 2 else 1;
    local attribute(name, value) = ' ' + name + '="' + value + '"';
    local attributes = if childrenFrom == 2 then eachField(node[1], attribute) else [];
    std.deepJoin(['<', node[0], attributes, '>', std.map(xml, node[childrenFrom:]), '</', node[0], '>']);

local toml(root, indent) =
  local key(name) =
    if name == '' then "''"
    else if std.native('regexMatch')('^[A-Za-z0-9_-]+$', name) then name
    else std.escapeStringJson(name);
  local inline(v) =
    if std.isObject(v) then
      '{ ' + std.join(', ', eachField(v, function(name, item) key(name) + ' = ' + inline(item))) + ' }'
    else if std.isArray(v) then
      (if v == [] then '[]' else '[ ' + std.join(', ', std.map(inline, v)) + ' ]')
    else if v == null then
      error 'TOML has no null'
    else if std.isString(v) then
      std.escapeStringJson(v)
    else
      std.toString(v);
  local holdsTables(v) = std.isObject(v) || (std.isArray(v) && v != [] && std.all(std.map(std.isObject, v)));
  local table(obj, path, margin) =
    local assignment(name, v) =
      local lines = if std.isArray(v) && v != [] then [indent + inline(item) for item in v];
      local text = if lines == null then inline(v) else '[\n' + std.join(',\n', lines) + '\n]';
      if !holdsTables(v) then margin + std.strReplace(key(name) + ' = ' + text, '\n', '\n' + margin);
    local sections(name, v) =
      local title = std.join('.', path + [key(name)]);
      local section(header, body) =
        local content = table(body, path + [key(name)], margin + indent);
        margin + header + (if std.length(body) > 0 then '\n' else '') + content;
      if std.isObject(v) then [section('[' + title + ']', v)]
      else if holdsTables(v) then [section('[[' + title + ']]', body) for body in v];
    std.join('\n\n', [std.join('\n', eachField(obj, assignment))] + std.join([], eachField(obj, sections)));
  table(root, [], '');

{
  __compare(v1, v2): order(v1, v2),
  __compare_array(arr1, arr2): order(arr1, arr2),
  __array_less(arr1, arr2): arr1 < arr2,
  __array_less_or_equal(arr1, arr2): arr1 <= arr2,
  __array_greater(arr1, arr2): arr1 > arr2,
  __array_greater_or_equal(arr1, arr2): arr1 >= arr2,

  assertEqual(a, b): a == b || error 'assertion failed: ' + std.toString([a])[1:-1] + ' != ' + std.toString([b])[1:-1],
  clamp(x, minVal, maxVal): if x < minVal then minVal else if maxVal < x then maxVal else x,
  minArray(arr, keyF=std.id, onEmpty=error 'minArray: the array is empty'): extreme(arr, keyF, onEmpty, -1),
  maxArray(arr, keyF=std.id, onEmpty=error 'maxArray: the array is empty'): extreme(arr, keyF, onEmpty, 1),

  deepJoin(arr):
    if std.isArray(arr) then std.join('', std.map(self.deepJoin, arr))
    else checked('deepJoin: each part', arr, ['string', 'array']),
  flattenDeepArray(value): if std.isArray(value) then std.flatMap(self.flattenDeepArray, value) else [value],
  filterMap(filter_func, map_func, arr): std.map(map_func, std.filter(filter_func, arr)),
  mapWithIndex(func, arr):
    std.makeArray(std.length(checked('mapWithIndex: arr', arr, ['array', 'string'])), function(i) func(i, arr[i])),
  mapWithKey(func, obj): { [name]: func(name, obj[name]) for name in std.objectFields(obj) },
  remove(arr, elem): local found = std.find(elem, arr); if found == [] then arr else std.removeAt(arr, found[0]),

  mergePatch(target, patch):
    if !std.isObject(patch) then patch else
      local base = if std.isObject(target) then target else {};
      local patched(name) = $.mergePatch(std.get(base, name, inc_hidden=false), patch[name]);
      {
        [name]: if std.objectHas(patch, name) then patched(name) else base[name]
        for name in std.setUnion(std.objectFields(base), std.objectFields(patch))
        if std.get(patch, name, default=true, inc_hidden=false) != null
      },

  escapeStringBash(str_): "'" + replaceAll(str_, [["'", "'\"'\"'"]]) + "'",
  escapeStringDollars(str_): replaceAll(str_, [['$', '$$']]),
  escapeStringXML(str_):
    replaceAll(str_, [['&', '&amp;'], ['<', '&lt;'], ['>', '&gt;'], ['"', '&quot;'], ["'", '&apos;']]),

  manifestIni(ini):
    local assignments(name, v) = [name + ' = ' + item for item in if std.isArray(v) then v else [v]];
    local body(obj) = std.join([], eachField(obj, assignments));
    local sections = eachField(ini.sections, function(name, obj) ['[' + name + ']'] + body(obj));
    std.lines(body(std.get(ini, 'main', {}, inc_hidden=false)) + std.join([], sections)),
  manifestPython(v): python(v),
  manifestPythonVars(conf): std.lines(eachField(conf, function(name, v) name + ' = ' + python(v))),
  manifestToml(value): toml(value, '  '),
  manifestTomlEx(value, indent):
    assert std.isString(indent) : 'manifestTomlEx: indent must be a string';
    toml(value, indent),
  manifestXmlJsonml(value): if std.isArray(value) then xml(value) else error 'manifestXmlJsonml needs an array',
  manifestYamlStream(value, indent_array_in_object=false, c_document_end=true, quote_keys=true):
    local documents = [std.manifestYamlDoc(item, indent_array_in_object, quote_keys) for item in value];
    '---\n' + std.join('\n---\n', documents) + '\n' + (if c_document_end then '...\n' else ''),
}
