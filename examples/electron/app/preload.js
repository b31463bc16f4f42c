// All that the page may ask of the main process.
const { contextBridge, ipcRenderer } = require("electron");
const { EXPORT } = require("./lib/channels");

contextBridge.exposeInMainWorld("jotter", {
  exportNote: (text) => ipcRenderer.invoke(EXPORT, text),
});
