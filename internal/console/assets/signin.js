// A sign-in link carries its token in the fragment, which browsers send to no server and put in no Referer.
function takeToken() {
  const form = document.getElementById("sign-in");
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  form.elements.token.value = token;
  // Someone else's link must not replace a session unasked.
  if ("automatic" in form.dataset) form.submit();
}
addEventListener("hashchange", takeToken);
takeToken();
