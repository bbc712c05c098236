let chinese = false;

/** @param {string} language `en`, `zh`, or nothing to follow JupyterLab and the browser. */
export function setLanguage(language) {
  const wanted = language ? [language] : [document.documentElement.lang, navigator.language];
  chinese = wanted.some((code) => code.startsWith("zh"));
}

/**
 * A label in the reader's language. Call it while drawing: the language is unknown at import.
 * @param {string} english
 * @param {string} translation
 */
export function t(english, translation) {
  return chinese ? translation : english;
}
