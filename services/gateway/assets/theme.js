// Carries the choice of light or dark from page to page. It runs before the page is drawn.
{
  const root = document.documentElement;
  const chosen = localStorage.getItem("theme");
  if (chosen) root.dataset.theme = chosen;
  const keep = () => localStorage.setItem("theme", root.dataset.theme ?? "");
  new MutationObserver(keep).observe(root, { attributeFilter: ["data-theme"] });
}
