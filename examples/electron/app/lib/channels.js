// The names of the messages between the page and the main process.
module.exports = { EXPORT: "note:export" };
