// Line icons on a grid of 20.

const PATHS = {
  approvals: "M10 2.5 4 4.8v4.7c0 3.6 2.4 6.4 6 8 3.6-1.6 6-4.4 6-8V4.8zM7.4 9.9l1.9 1.9 3.4-3.7",
  threads:
    "M4.5 4h11A1.5 1.5 0 0 1 17 5.5v9a1.5 1.5 0 0 1-1.5 1.5h-11A1.5 1.5 0 0 1 3 14.5v-9A1.5 1.5 0 0 1 4.5 4zM6.2 8l2.2 2-2.2 2M10.5 12.5h3",
  secrets: "M10 13a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0zM9 10.5 16 3.5M13.5 6l2.5 2.5",
  permissions:
    "M3 6h7M14 6h3M3 14h3M10 14h7M14 6a2 2 0 1 1-4 0 2 2 0 0 1 4 0zM10 14a2 2 0 1 1-4 0 2 2 0 0 1 4 0z",
  activity: "M2.5 10h3l2.3-6 4.4 12 2.3-6h3",
  report: "M3.5 16.5h13M6 13.5v-4M10 13.5v-9M14 13.5v-6",
  lock: "M5.5 9h9a1 1 0 0 1 1 1v6a1 1 0 0 1-1 1h-9a1 1 0 0 1-1-1v-6a1 1 0 0 1 1-1zM7 9V6a3 3 0 0 1 6 0v3",
  leave: "M8 4H5a1 1 0 0 0-1 1v10a1 1 0 0 0 1 1h3M9 10h8M14 7l3 3-3 3",
  bell: "M4 14h12l-1.5-2.5V8a4.5 4.5 0 0 0-9 0v3.5zM8.5 16.5h3",
  plus: "M10 4.5v11M4.5 10h11",
  close: "M6 6l8 8M14 6l-8 8",
  left: "M12 5.5 7.5 10l4.5 4.5",
  right: "M8 5.5l4.5 4.5L8 14.5",
  edit: "M4 16l.7-3.2 8.8-8.8L16 6.5l-8.8 8.8z",
  copy: "M8 7.5h7.5V16H8zM5 12.5h-.5V4H12v.5",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
