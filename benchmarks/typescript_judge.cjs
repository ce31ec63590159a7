// Asks TypeScript's compiler for the errors in some files. One JSON request a line, one answer a line.
// A request has `texts` (new contents by id), `files` (path to id) and `check` (paths).
const path = require("path").posix;
const ts = require(require("path").resolve(process.argv[2]));

const texts = new Map();
const parsed = new Map();
const FIXED = {
  allowJs: true,
  checkJs: true,
  noEmit: true,
  skipLibCheck: true,
  esModuleInterop: true,
  allowImportingTsExtensions: true,
  jsx: ts.JsxEmit.Preserve,
  target: ts.ScriptTarget.ES2022,
  module: ts.ModuleKind.Preserve,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
  moduleDetection: ts.ModuleDetectionKind.Force,
  lib: ["lib.es2022.d.ts"],
  types: [],
};

function errors({ files, check }) {
  const libraries = path.dirname(ts.getDefaultLibFilePath(FIXED));
  const readFile = (name) => (name.startsWith(libraries) ? ts.sys.readFile(name) : texts.get(files[name.slice(1)]));
  const fileExists = (name) => readFile(name) !== undefined;
  const settings = new Map();

  function optionsFor(file) {
    const config = ts.findConfigFile(path.dirname(file), fileExists);
    if (config && !settings.has(config)) {
      const host = { readFile, fileExists, readDirectory: () => [], useCaseSensitiveFileNames: true };
      const json = ts.readConfigFile(config, readFile).config ?? {};
      const { paths, baseUrl, pathsBasePath } = ts.parseJsonConfigFileContent(json, host, path.dirname(config)).options;
      settings.set(config, { ...FIXED, paths, baseUrl, pathsBasePath });
    }
    return settings.get(config) ?? FIXED;
  }

  const host = {
    ...ts.createCompilerHost(FIXED),
    readFile,
    fileExists,
    directoryExists: undefined,
    realpath: undefined,
    getCurrentDirectory: () => "/",
    getSourceFile(name, version) {
      const key = `${name} ${files[name.slice(1)]}`;
      if (!parsed.has(key) && fileExists(name)) parsed.set(key, ts.createSourceFile(name, readFile(name), version));
      return parsed.get(key);
    },
    resolveModuleNameLiterals: (names, file) =>
      names.map((name) => ts.resolveModuleName(name.text, file, optionsFor(file), { readFile, fileExists })),
  };
  const roots = check.filter((name) => name in files).map((name) => `/${name}`);
  const program = ts.createProgram(roots, FIXED, host);
  return roots.flatMap((name) => {
    const file = program.getSourceFile(name);
    const found = [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
    return found.map((each) => [name.slice(1), each.code, file.text.substr(each.start, Math.min(each.length, 60))]);
  });
}

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const request = JSON.parse(line);
    for (const [id, text] of Object.entries(request.texts)) texts.set(id, text);
    if (parsed.size > 6000) parsed.clear();
    console.log(JSON.stringify(errors(request)));
  });
