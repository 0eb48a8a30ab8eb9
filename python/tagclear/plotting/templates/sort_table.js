// Sorts a table by the column whose header is clicked. Missing values go last in both directions.
for (const header of document.querySelectorAll(".sortable th")) {
  header.onclick = () => {
    const direction = header.ariaSort === "ascending" ? -1 : 1;
    for (const sibling of header.parentNode.cells) sibling.ariaSort = null;
    header.ariaSort = direction > 0 ? "ascending" : "descending";

    const getCell = row => row.cells[header.cellIndex];
    const isMissing = row => getCell(row).textContent === "–";
    // The difference is NaN for text cells, which have no data-value.
    const compareCells = (first, second) =>
      first.dataset.value - second.dataset.value ||
      first.textContent.localeCompare(second.textContent, undefined, {numeric: true});
    const compareRows = (first, second) =>
      isMissing(first) - isMissing(second) || direction * compareCells(getCell(first), getCell(second));

    const body = header.closest("table").tBodies[0];
    body.append(...[...body.rows].sort(compareRows));
  };
}
