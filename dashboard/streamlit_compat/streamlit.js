// What the pages' scripts know about Streamlit's front end.

// Streamlit follows the browser's history, so this changes page or range without a reload, and Back undoes it.
export function navigate(url) {
  history.pushState({}, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function scrollToTop() {
  document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
}

// The open dialog, and its first field whose key starts with "typed-". Either may be missing.
export function openDialog() {
  const dialog = document.querySelector('[role="dialog"]');
  return { dialog, field: dialog?.querySelector('[class*="st-key-typed-"]')?.querySelector("input") };
}
