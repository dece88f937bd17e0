/** A function that makes its value again only when one of its inputs differs from the last call's. */
export function memo() {
  let last = null;
  return (inputs, make) => {
    if (!last?.inputs.every((input, at) => input === inputs[at])) last = { inputs, value: make() };
    return last.value;
  };
}
