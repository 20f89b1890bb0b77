// Scrolls to the bottom of Operator's panel when its content grows, unless the user has scrolled up.
const BOTTOM_TOLERANCE_PIXELS = 40;
const scrollContainer = document.documentElement;
let isAutoScrolling = true;
let previousScrollTop = 0;

addEventListener("scroll", () => {
  const { scrollTop, scrollHeight, clientHeight } = scrollContainer;
  // New content also increases the distance to the bottom, so only an upward scroll turns auto-scrolling off.
  if (scrollHeight - scrollTop - clientHeight <= BOTTOM_TOLERANCE_PIXELS) isAutoScrolling = true;
  else if (scrollTop < previousScrollTop) isAutoScrolling = false;
  previousScrollTop = scrollTop;
});

history.scrollRestoration = "manual";
new ResizeObserver(() => {
  if (isAutoScrolling) scrollTo(0, scrollContainer.scrollHeight);
}).observe(document.querySelector(".operator-panel"));
